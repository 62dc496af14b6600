import { type Expression, type RawBuilder, type Selectable, type SelectQueryBuilder, sql } from 'kysely';
import type { Queries } from '../db/database.js';
import { fromJson } from '../db/json.js';
import type { Schema } from '../db/schema.js';
import { toSeconds } from '../support/time.js';
import type { AgentProfile, ReadStatus } from './fields.js';
import type { AgentDetailTable, AgentTable } from './tables.js';
import { hasTags, type Tagged } from './tags.js';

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
  // The concatenation keeps the planner on the keys, and off the project's index.
  const select = keys
    ? agents.where(db.engine.isAnyOf('agents.key', keys)).where(sql`agents.project || ''`, '=', project)
    : agents.where('agents.project', '=', project);
  return select.where(hasTags(wanted));
}

export function selectAgents(db: Queries, project: string, wanted?: Tagged, keys?: number[]): AgentSelect {
  return selectAgentKeys(db, project, wanted, keys)
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .selectAll(['agents', 'agent_details'])
    .select(
      sql<string | null>`(select id from agents as parent where parent.key = agents."parentKey")`.as(
        'parent',
      ),
    );
}

/** The stored status, or UNKNOWN once the agent has been unseen for longer than the window. */
export function statusWithin({ engine }: Queries, windowMs: Expression<number>): RawBuilder<ReadStatus> {
  return sql`(case when ${engine.now()} - agents."lastSeen" > ${windowMs} then 'UNKNOWN' else agents.status end)`;
}

export function toProfile(row: ProfileRow): AgentProfile {
  return {
    id: row.id,
    name: row.name,
    type: row.type,
    labels: fromJson(row.labels),
    capabilities: fromJson(row.capabilities),
    adapters: fromJson(row.adapters),
    endpoint: row.endpoint,
    metadata: fromJson(row.metadata),
    timeoutSeconds: toSeconds(row.timeoutMs),
    graceSeconds: toSeconds(row.graceMs),
    schedule: row.schedule === null ? null : fromJson(row.schedule),
    maxRunSeconds: toSeconds(row.maxRunMs),
    firstContactSeconds: toSeconds(row.firstContactMs),
    stableSeconds: toSeconds(row.stableMs),
    parent: row.parent,
    ephemeral: row.ephemeral === 1,
    postOnly: row.postOnly === 1,
  };
}
