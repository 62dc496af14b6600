import { sql } from 'kysely';
import type { AuditedTransaction } from '../db/database.js';
import { pluck, single } from '../support/collections.js';
import { notFound, Refusal } from '../support/errors.js';
import { restartDeadlines } from './deadline-state.js';
import { CONCEALED_FIELDS, type NewAgent } from './fields.js';
import { lockAgentsById } from './locks.js';
import { setParents } from './parents.js';
import { refuseImpossibleRuns } from './run-times.js';
import type { KeyedAgent } from './store.js';
import { deleteAgentRows, insertAgents, updateAgentRows } from './store.js';

function recordEach(tx: AuditedTransaction, action: string, agents: KeyedAgent[]): void {
  for (const { id, key: _key, ...fields } of agents) {
    const details: Record<string, unknown> = fields;
    for (const name of CONCEALED_FIELDS) details[name] &&= '(changed)';
    tx.record(action, id, details);
  }
}

async function lockAll(tx: AuditedTransaction, agents: NewAgent[]): Promise<KeyedAgent[]> {
  const keys = await lockAgentsById(tx, tx.project, pluck(agents, 'id'));
  return agents.map((agent) => {
    const key = keys.get(agent.id);
    if (key === undefined) throw notFound('agent', agent.id);
    return { ...agent, key };
  });
}

async function insertAll(tx: AuditedTransaction, agents: NewAgent[]): Promise<KeyedAgent[]> {
  const additions = agents.map((agent) => ({ project: tx.project, agent }));
  const keys = await insertAgents(tx, additions);
  return additions.map((addition) => {
    const { agent } = addition;
    const key = keys.get(addition);
    if (key === undefined)
      throw new Refusal('conflict', `id: there is already an agent ${JSON.stringify(agent.id)}`);
    return { ...agent, key };
  });
}

/**
 * Adds some agents and changes the given fields of others, and gives the keys of all in that order.
 * It takes both lists, because parents are checked as they will stand after the whole change.
 */
export async function saveAgents(
  tx: AuditedTransaction,
  { create = [], update = [] }: { create?: NewAgent[]; update?: NewAgent[] },
): Promise<number[]> {
  const updated = await lockAll(tx, update);
  const created = await insertAll(tx, create);
  const all = [...created, ...updated];
  // Parents come first, because the project's lock is taken before that of the credentials' version.
  await setParents(
    tx,
    tx.project,
    all.flatMap(({ key, parent }) => (parent === undefined ? [] : [{ key, parent }])),
  );
  await updateAgentRows(tx, updated);
  await refuseImpossibleRuns(tx, all);
  recordEach(tx, 'agent.created', created);
  recordEach(tx, 'agent.updated', updated);
  return pluck(all, 'key');
}

export async function deleteAgents(tx: AuditedTransaction, ids: string[]): Promise<void> {
  const agents = await lockAll(
    tx,
    ids.map((id) => ({ id })),
  );
  await deleteAgentRows(tx, tx.engine.isAnyOf('key', pluck(agents, 'key')));
  for (const id of ids) tx.record('agent.deleted', id);
}

/** Adds or updates the agent. Either way its staleness window starts, and a new agent stays new. */
export async function registerAgent(tx: AuditedTransaction, agent: NewAgent): Promise<void> {
  if ((await lockAgentsById(tx, tx.project, [agent.id])).size > 0)
    return restartDeadlines(tx, sql`key = ${single(await saveAgents(tx, { update: [agent] }))}`);
  await saveAgents(tx, { create: [agent] }).catch((error: unknown) => {
    // Another process has just added it, so this one updates it instead.
    if (error instanceof Refusal && error.kind === 'conflict') return registerAgent(tx, agent);
    throw error;
  });
}
