import { type Insertable, sql, type Updateable } from 'kysely';
import { readNow, type Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { type Schedule, slotOwedAfter } from '../support/cron.js';
import { toMs } from '../support/time.js';
import type { AgentChanges, AgentRef, NewAgent } from './fields.js';
import { outdateCredentials } from './heartbeats/credential-version.js';
import { nextLastSeen } from './heartbeats/group-commit.js';
import { setParent } from './parents.js';
import type { AgentDetailTable, AgentTable } from './tables.js';
import { insertTags } from './tags.js';

/** A `checkAt` that makes the next sweep work out the agent's deadline. */
export const CHECK_NOW = 0;

function wordsOf(id: string, name = id): string {
  return (name === id ? id : `${id}\n${name}`).toLowerCase();
}

/** Leaves out what was not given, and keeps a null, which means the default. */
function ifGiven<Value, Column>(
  value: Value | null | undefined,
  toColumn: (given: Value) => Column,
): Column | null | undefined {
  return value === undefined ? undefined : value === null ? null : toColumn(value);
}

const millis = (seconds: number): number => toMs(seconds);
const flag = (on: boolean): 1 | null => (on ? 1 : null);

/** The columns that bear on the agent's deadline. */
function deadlineColumns(agent: AgentChanges): Updateable<AgentTable> {
  return {
    timeoutMs: ifGiven(agent.timeoutSeconds, millis),
    graceMs: ifGiven(agent.graceSeconds, millis),
    maxRunMs: ifGiven(agent.maxRunSeconds, millis),
    firstContactMs: ifGiven(agent.firstContactSeconds, millis),
    schedule: ifGiven(agent.schedule, toJson),
    ephemeral: ifGiven(agent.ephemeral, flag),
  };
}

export function agentRowOf(project: string, agent: NewAgent, now: number): Insertable<AgentTable> {
  return {
    project,
    id: agent.id,
    status: agent.status ?? 'RUNNING',
    lastSeen: now,
    newAt: now,
    checkAt: CHECK_NOW,
    ...deadlineColumns(agent),
    postOnly: ifGiven(agent.postOnly, flag),
  };
}

export function detailRowOf(agentKey: number, agent: NewAgent, now: number): Insertable<AgentDetailTable> {
  return {
    agentKey,
    words: wordsOf(agent.id, agent.name),
    name: agent.name ?? agent.id,
    type: agent.type,
    labels: toJson(agent.labels ?? {}),
    capabilities: toJson(agent.capabilities ?? []),
    adapters: toJson(agent.adapters ?? []),
    endpoint: agent.endpoint,
    metadata: toJson(agent.metadata ?? {}),
    stableMs: toMs(agent.stableSeconds),
    createdAt: now,
  };
}

/** Resolves to the new agent's key, or to undefined if the id is taken. */
export async function insertAgent(
  tx: Transaction,
  project: string,
  agent: NewAgent,
  enrolledBy: number | null = null,
): Promise<number | undefined> {
  const now = await readNow(tx);
  const row = await tx.query
    .insertInto('agents')
    .values({ ...agentRowOf(project, agent, now), enrolledBy })
    .onConflict((conflict) => conflict.columns(['project', 'id']).doNothing())
    .returning('key')
    .executeTakeFirst();
  if (!row) return undefined;
  await tx.query
    .insertInto('agent_details')
    .values(detailRowOf(row.key, agent, now))
    .execute();
  await insertTags(tx, [{ key: row.key, to: agent }]);
  if (agent.parent) await setParent(tx, row.key, agent.parent);
  return row.key;
}

/** Locks the agent's row until the transaction ends, and gives its key. */
export async function lockAgent(tx: Transaction, { project, id }: AgentRef): Promise<number | undefined> {
  const row = await tx.query
    .selectFrom('agents')
    .select('key')
    .where('project', '=', project)
    .where('id', '=', id)
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirst();
  return row?.key;
}

function setsAnything(columns: object): boolean {
  return Object.values(columns).some((value) => value !== undefined);
}

async function updateDetails(tx: Transaction, key: number, changes: AgentChanges): Promise<void> {
  const columns: Updateable<AgentDetailTable> = {
    name: changes.name,
    type: changes.type,
    endpoint: changes.endpoint,
    stableMs: ifGiven(changes.stableSeconds, millis),
    labels: changes.labels && toJson(changes.labels),
    capabilities: changes.capabilities && toJson(changes.capabilities),
    adapters: changes.adapters && toJson(changes.adapters),
    metadata: changes.metadata && toJson(changes.metadata),
  };
  if (!setsAnything(columns)) return;
  if (changes.name) {
    const { id } = await tx.query
      .selectFrom('agents')
      .select('id')
      .where('key', '=', key)
      .executeTakeFirstOrThrow();
    columns.words = wordsOf(id, changes.name);
  }
  const { type, labels, capabilities } = await tx.query
    .updateTable('agent_details')
    .set(columns)
    .where('agentKey', '=', key)
    .returning(['type', 'labels', 'capabilities'])
    .executeTakeFirstOrThrow();
  await tx.query.deleteFrom('agent_tags').where('agentKey', '=', key).execute();
  await insertTags(tx, [
    { key, to: { type, labels: fromJson(labels), capabilities: fromJson(capabilities) } },
  ]);
}

/** A job cannot have missed a slot of a schedule that it did not have yet. */
async function oweFromNow(tx: Transaction, keys: number[], schedule: Schedule): Promise<void> {
  const now = await readNow(tx);
  await tx.query
    .updateTable('agents')
    .set({ slotAt: slotOwedAfter(schedule, now), slotFor: sql.ref('lastSeen') })
    .where(tx.engine.isAnyOf('key', keys))
    .where(sql`coalesce(schedule, '')`, '!=', toJson(schedule))
    // A slot of the old one that it has missed is still owed.
    .where(
      sql<boolean>`not coalesce(schedule is not null and "slotFor" = "lastSeen" and "slotAt" <= ${now}, false)`,
    )
    .execute();
}

/** Makes the same change to locked agents' own rows, apart from their parents. */
export async function updateColumns(tx: Transaction, keys: number[], changes: AgentChanges): Promise<void> {
  const deadline = deadlineColumns(changes);
  const columns = {
    ...deadline,
    checkAt: setsAnything(deadline) ? CHECK_NOW : undefined,
    status: changes.status,
    postOnly: ifGiven(changes.postOnly, flag),
  };
  if (changes.postOnly) await outdateCredentials(tx);
  if (changes.schedule) await oweFromNow(tx, keys, changes.schedule);
  if (setsAnything(columns))
    await tx.query.updateTable('agents').set(columns).where(tx.engine.isAnyOf('key', keys)).execute();
}

/** Changes a locked agent. It is not a heartbeat: `lastSeen` stays. */
export async function updateAgent(tx: Transaction, key: number, changes: AgentChanges): Promise<void> {
  if (changes.parent !== undefined) await setParent(tx, key, changes.parent);
  await updateColumns(tx, [key], changes);
  await updateDetails(tx, key, changes);
}

/** Adds or updates the agent. Either way its staleness window starts, and a new agent stays new. */
export async function registerAgent(tx: Transaction, project: string, agent: NewAgent): Promise<void> {
  const key = await lockAgent(tx, { project, id: agent.id });
  if (key === undefined) {
    // If another process has just added it, this one updates it instead.
    if ((await insertAgent(tx, project, agent)) === undefined) await registerAgent(tx, project, agent);
    return;
  }
  await updateAgent(tx, key, agent);
  const next = nextLastSeen(sql.val(await readNow(tx)));
  await tx.query
    .updateTable('agents')
    .set({ lastSeen: next, newAt: sql`case when "newAt" = "lastSeen" then ${next} end` })
    .where('key', '=', key)
    .execute();
}

/** Resolves to the key that the agent had, or to undefined if there was none. */
export async function deleteAgent(tx: Transaction, { project, id }: AgentRef): Promise<number | undefined> {
  const row = await tx.query
    .deleteFrom('agents')
    .where('project', '=', project)
    .where('id', '=', id)
    .returning('key')
    .executeTakeFirst();
  return row?.key;
}
