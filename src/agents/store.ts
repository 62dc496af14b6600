import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../db/database.js';
import { ROWS_PER_STATEMENT, readNow } from '../db/database.js';
import { chunks, groupBy, indexBy, pluck, single, zip } from '../support/collections.js';
import { CHECK_NOW, oweSlotsFromNow } from './deadline-state.js';
import { DETAIL_FIELDS, HOT_FIELDS, type NewAgent, PING_RULES } from './fields.js';
import { outdateCredentials } from './heartbeats/credential-version.js';
import { insertTags, replaceTags } from './tags.js';

/** An agent's fields, or the ones to change, with its key. */
export type KeyedAgent = NewAgent & { key: number };

export interface Addition {
  project: string;
  agent: NewAgent;
  /** The key of the enrolment key that adds it. */
  enrolledBy?: number;
}

async function saveDetails(tx: Transaction, agents: KeyedAgent[], createdAt: number): Promise<void> {
  const columns = ['words', ...Object.values(DETAIL_FIELDS.fields).map(({ column }) => column)];
  const replaced = Object.fromEntries(columns.map((column) => [column, sql.ref(`excluded.${column}`)]));
  const rows = agents.map((agent) => {
    const { key, id, name = id } = agent;
    const words = (name === id ? id : `${id}\n${name}`).toLowerCase();
    return Object.assign(DETAIL_FIELDS.toRow({ ...agent, name }), { agentKey: key, words, createdAt });
  });
  await tx.query
    .insertInto('agent_details')
    .values(rows)
    .onConflict((conflict) => conflict.column('agentKey').doUpdateSet(replaced))
    .execute();
}

/** Adds the agents, without their parents, and gives the key of each whose id was free. */
export async function insertAgents<Each extends Addition>(
  tx: Transaction,
  additions: Each[],
): Promise<Map<Each, number>> {
  const keys = new Map<Each, number>();
  const now = await readNow(tx);
  const asNew = { lastSeen: now, newAt: now, checkAt: CHECK_NOW };
  for (const some of chunks(additions, ROWS_PER_STATEMENT)) {
    const values = some.map(({ project, agent, enrolledBy = null }) => {
      const { id, status = 'RUNNING' } = agent;
      return Object.assign(HOT_FIELDS.toRow(agent), asNew, { project, id, status, enrolledBy });
    });
    const rows = await tx.query
      .insertInto('agents')
      .values(values)
      .onConflict((conflict) => conflict.columns(['project', 'id']).doNothing())
      .returning(['project', 'id', 'key'])
      .execute();
    // Of several with one id, the database took the first.
    const firstOf = indexBy(some.toReversed(), ({ project, agent }) => `${project} ${agent.id}`);
    const added: KeyedAgent[] = [];
    for (const { project, id, key } of rows) {
      const addition = firstOf.get(`${project} ${id}`);
      if (!addition) continue;
      keys.set(addition, key);
      added.push({ ...addition.agent, key });
    }
    if (added.length > 0) await saveDetails(tx, added, now);
    await insertTags(tx, added);
  }
  if (keys.size > 0) tx.afterCommit('deadlinesChanged');
  return keys;
}

async function updateHotRows(tx: Transaction, agents: KeyedAgent[]): Promise<void> {
  // A file that changes many agents mostly changes them alike, and those share a statement.
  const groups = groupBy(agents, (agent) => JSON.stringify([HOT_FIELDS.toColumns(agent), agent.status]));
  for (const alike of groups.values()) {
    const changes = single(alike);
    const keys = pluck(alike, 'key');
    const columns = HOT_FIELDS.toColumns(changes);
    const mayMoveDeadline = Object.keys(columns).length > 0;
    if (!mayMoveDeadline && !changes.status) continue;
    // A rule that is taken away needs none of this, since a cached one only makes ingest ask again.
    if (PING_RULES.some((rule) => columns[rule])) await outdateCredentials(tx);
    if (changes.schedule) await oweSlotsFromNow(tx, keys, changes.schedule);
    await tx.query
      .updateTable('agents')
      .set({ ...columns, status: changes.status, checkAt: mayMoveDeadline ? CHECK_NOW : undefined })
      .where(tx.engine.isAnyOf('key', keys))
      .execute();
    if (mayMoveDeadline) tx.afterCommit('deadlinesChanged');
  }
}

async function updateDetails(tx: Transaction, agents: KeyedAgent[]): Promise<void> {
  const changed = agents.filter((agent) => Object.keys(DETAIL_FIELDS.toColumns(agent)).length > 0);
  for (const some of chunks(changed, ROWS_PER_STATEMENT)) {
    const byKey = some.toSorted((a, b) => a.key - b.key);
    const rows = await tx.query
      .selectFrom('agent_details')
      .selectAll()
      .where(tx.engine.isAnyOf('agentKey', pluck(some, 'key')))
      .orderBy('agentKey')
      .execute();
    const merged = zip(byKey, rows).map(([changes, row]) => {
      const next = { ...row, ...DETAIL_FIELDS.toColumns(changes) };
      const retagged =
        next.type !== row.type || next.labels !== row.labels || next.capabilities !== row.capabilities;
      return Object.assign(DETAIL_FIELDS.fromRow(next), { key: changes.key, id: changes.id, retagged });
    });
    await saveDetails(tx, merged, await readNow(tx));
    const toRetag = merged.filter(({ retagged }) => retagged);
    await replaceTags(tx, toRetag);
  }
}

/** Changes the given fields of locked agents, apart from their parents. It is not a heartbeat: `lastSeen` stays. */
export async function updateAgentRows(tx: Transaction, agents: KeyedAgent[]): Promise<void> {
  await updateHotRows(tx, agents);
  await updateDetails(tx, agents);
}

export async function setEnrolmentKey(tx: Transaction, key: number, enrolledBy: number): Promise<void> {
  await tx.query.updateTable('agents').set({ enrolledBy }).where('key', '=', key).execute();
  await outdateCredentials(tx);
}

/** Removes the agents that meet the condition, with their tokens and runs. */
export async function deleteAgentRows(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  const rows = await tx.query.deleteFrom('agents').where(wanted).returning(['key', 'downAt']).execute();
  const wereDown = rows.filter(({ downAt }) => downAt !== null).map(({ key }) => key);
  if (wereDown.length > 0) tx.afterCommit('agentsReturned', wereDown);
}
