import { type Expression, type RawBuilder, type Selectable, type SelectQueryBuilder, sql } from 'kysely';
import type { Queries } from '../db/database.js';
import { type AgentDetailTable, type AgentTable, fromJson, type Schema } from '../db/schema.js';
import { toSeconds } from '../support/time.js';
import type { AgentProfile, ReadStatus } from './agent.js';
import { type Tagged, tagsOf } from './tags.js';

export type AgentRow = Selectable<AgentTable> & Selectable<AgentDetailTable>;

export type AgentSelect = SelectQueryBuilder<Schema, 'agents' | 'agent_details', AgentRow>;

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
  let select = keys
    ? agents.where(db.engine.isAnyOf('agents.key', keys)).where(sql`agents.project || ''`, '=', project)
    : agents.where('agents.project', '=', project);
  for (const { name, value } of tagsOf(wanted)) {
    select = select.where(
      sql<boolean>`exists (select 1 from agent_tags where "agentKey" = agents.key and name = ${name} and value = ${value})`,
    );
  }
  return select;
}

export function selectAgents(db: Queries, project: string, wanted?: Tagged, keys?: number[]): AgentSelect {
  return selectAgentKeys(db, project, wanted, keys)
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .selectAll(['agents', 'agent_details']);
}

/** The stored status, or UNKNOWN once the agent has been unseen for longer than the window. */
export function statusWithin({ engine }: Queries, windowMs: Expression<number>): RawBuilder<ReadStatus> {
  return sql`(case when ${engine.now()} - agents."lastSeen" > ${windowMs} then 'UNKNOWN' else agents.status end)`;
}

export function toProfile(row: AgentRow): AgentProfile {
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
  };
}
