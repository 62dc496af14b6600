import type { SqlBool } from 'kysely';
import { type Expression, type RawBuilder, type Selectable, type SelectQueryBuilder, sql } from 'kysely';
import type { Queries } from '../db/database.js';
import { countIf } from '../db/expressions.js';
import type { Json } from '../db/json.js';
import type { Schema } from '../db/schema.js';
import { yieldToIo } from '../support/async/clock.js';
import { sumOf } from '../support/collections.js';
import type { AgentProfile, ReadStatus } from './fields.js';
import { AGENT_FIELDS } from './fields.js';
import type { Labels } from './labels.js';
import type { AgentDetailTable, AgentTable } from './tables.js';
import { hasLabels, hasTags, rareKeys, type Tagged } from './tags.js';

export type AgentRow = Selectable<AgentTable> & Selectable<AgentDetailTable>;

export type ProfileRow = AgentRow & { parent: string | null };

export type AgentSelect = SelectQueryBuilder<Schema, 'agents' | 'agent_details', ProfileRow>;

export type AgentKeySelect = SelectQueryBuilder<Schema, 'agents', object>;

/**
 * A project's agents that have the given type, and all the given labels and capabilities. It selects
 * nothing yet. Given `keys`, it looks only at those agents.
 */
export function selectAgentKeys(
  db: Queries,
  project: string,
  wanted: Tagged = {},
  keys?: number[],
): AgentKeySelect {
  const agents = db.query.selectFrom('agents');
  // The concatenation stops the query planner from using the project's index, which is slower than the keys.
  const select = keys
    ? agents.where(db.engine.isAnyOf('agents.key', keys)).where(sql`agents.project || ''`, '=', project)
    : agents.where('agents.project', '=', project);
  return select.where(hasTags(wanted));
}

export function selectById(
  db: Queries,
  project: string,
  ids: string[],
): SelectQueryBuilder<Schema, 'agents', { id: string; key: number }> {
  return db.query
    .selectFrom('agents')
    .select(['id', 'key'])
    .where('project', '=', project)
    .where(db.engine.isAnyOf('id', ids));
}

/** Without a join, which with a limit would make PostgreSQL start from every agent's details. */
export const LABELS = sql<Json<Labels>>`(select labels from agent_details where "agentKey" = agents.key)`;

export const PARENT_ID = sql<
  string | null
>`(select id from agents as parent where parent.key = agents."parentKey")`;

export function selectAgents(db: Queries, project: string, wanted?: Tagged, keys?: number[]): AgentSelect {
  return selectAgentKeys(db, project, wanted, keys)
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .selectAll(['agents', 'agent_details'])
    .select(PARENT_ID.as('parent'));
}

/** The stored status, or UNKNOWN once the agent has been unseen for longer than the window. */
export function statusWithin({ engine }: Queries, windowMs: Expression<number>): RawBuilder<ReadStatus> {
  return sql`(case when ${engine.now()} - agents."lastSeen" > ${windowMs} then 'UNKNOWN' else agents.status end)`;
}

export function toProfile(row: ProfileRow): AgentProfile {
  return { id: row.id, ...AGENT_FIELDS.fromRow(row) };
}

const SLICE = 10_000;

/** Conditions that together cover every agent, with a pause after each so that heartbeats are not held up. */
export async function* keySlices(db: Queries): AsyncGenerator<RawBuilder<boolean>> {
  for (let from = 0; ; from += SLICE) {
    // Keys are never reused, so after much churn most of their range is empty.
    const next = await db.query
      .selectFrom('agents')
      .select('key')
      .where('key', '>=', from)
      .orderBy('key')
      .limit(1)
      .executeTakeFirst();
    if (!next) return;
    from = next.key;
    yield sql`(agents.key >= ${from} and agents.key < ${from + SLICE})`;
    await yieldToIo();
  }
}

/** Runs a query over a project's agents that have the labels, a part at a time, and gives the rows of all parts. */
export async function scanAgents<Row>(
  db: Queries,
  project: string,
  labels: Labels,
  read: (agents: AgentKeySelect) => { execute(): Promise<Row[]> },
): Promise<Row[]> {
  const keys = await rareKeys(db, { labels });
  if (keys) return read(selectAgentKeys(db, project, { labels }, keys)).execute();
  // The concatenation stops the query planner from using the project's index, which is slower than the keys.
  const agents = db.query.selectFrom('agents').where(sql`agents.project || ''`, '=', project);
  const rows: Row[] = [];
  for await (const slice of keySlices(db)) {
    rows.push(...(await read(agents.where(slice).where(hasLabels(labels))).execute()));
  }
  return rows;
}

/** How many of a project's agents have the labels and meet the condition. */
export async function countAgents(
  db: Queries,
  project: string,
  labels: Labels,
  condition: Expression<SqlBool>,
): Promise<number> {
  const rows = await scanAgents(db, project, labels, (agents) =>
    agents.where(condition).select(countIf().as('count')),
  );
  return sumOf(rows, 'count');
}
