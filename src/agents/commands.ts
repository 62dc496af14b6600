import type { AuditedTransaction } from '../db/database.js';
import { pluck, single } from '../support/collections.js';
import { notFound, Refusal } from '../support/errors.js';
import { restartStalenessWindow } from './deadline-state.js';
import { CONCEALED_FIELDS, type NewAgent } from './fields.js';
import { lockAgentsById } from './locks.js';
import { setParents } from './parents.js';
import type { KeyedAgent } from './store.js';
import { deleteAgentRows, insertAgents, updateAgentRows } from './store.js';

/** Sets the agents' parents, and records the change to each. */
async function finish(tx: AuditedTransaction, action: string, agents: KeyedAgent[]): Promise<number[]> {
  await setParents(
    tx,
    tx.project,
    agents.flatMap(({ key, parent }) => (parent === undefined ? [] : [{ key, parent }])),
  );
  for (const { id, key: _key, ...fields } of agents) {
    const details: Record<string, unknown> = fields;
    for (const name of CONCEALED_FIELDS) details[name] &&= '(changed)';
    tx.record(action, id, details);
  }
  return pluck(agents, 'key');
}

async function lockAll<Each extends { id: string }>(
  tx: AuditedTransaction,
  agents: Each[],
): Promise<(Each & { key: number })[]> {
  const keys = await lockAgentsById(tx, tx.project, pluck(agents, 'id'));
  return agents.map((agent) => {
    const key = keys.get(agent.id);
    if (key === undefined) throw notFound('agent', agent.id);
    return { ...agent, key };
  });
}

/** Gives their keys. A parent may be anywhere in the list. */
export async function createAgents(tx: AuditedTransaction, agents: NewAgent[]): Promise<number[]> {
  const additions = agents.map((agent) => ({ project: tx.project, agent }));
  const keys = await insertAgents(tx, additions);
  const added = additions.map((addition) => {
    const key = keys.get(addition);
    if (key === undefined)
      throw new Refusal('conflict', `id: there is already an agent ${JSON.stringify(addition.agent.id)}`);
    return { ...addition.agent, key };
  });
  return finish(tx, 'agent.created', added);
}

/** Changes only the fields that are given, and gives the agents' keys. */
export async function updateAgents(tx: AuditedTransaction, changes: NewAgent[]): Promise<number[]> {
  const agents = await lockAll(tx, changes);
  await updateAgentRows(tx, agents);
  return finish(tx, 'agent.updated', agents);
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
    return restartStalenessWindow(tx, single(await updateAgents(tx, [agent])));
  const [key] = (await insertAgents(tx, [{ project: tx.project, agent }])).values();
  // If another process has just added it, this one updates it instead.
  if (key === undefined) return registerAgent(tx, agent);
  await finish(tx, 'agent.created', [{ ...agent, key }]);
}
