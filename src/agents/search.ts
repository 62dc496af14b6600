import { type SelectQueryBuilder, sql } from 'kysely';
import type { Queries } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import type { Schema } from '../db/schema.js';
import { yieldToIo } from '../support/async/clock.js';
import { type AgentSelect, selectAgents } from './select.js';
import { rareKeys, type Tagged } from './tags.js';

const SLICE = 10_000;

export interface Search extends Tagged, PageQuery {
  /** Part of an id or a name, in any letter case. */
  text?: string;
}

async function endOfSlice(db: Queries, project: string, after: string): Promise<string | undefined> {
  const ids = db.query
    .selectFrom('agents')
    .select('id')
    .where('project', '=', project)
    .where('id', '>', after);
  return (await ids.orderBy('id').limit(1).offset(SLICE).executeTakeFirst())?.id;
}

/**
 * A page of agents in order of id. It reads the fleet in slices, so that a search which matches
 * little does not hold up heartbeats. `refine` adds the caller's own columns and conditions.
 */
export async function searchAgents<Row extends { id: string }>(
  db: Queries,
  project: string,
  search: Search,
  refine: (select: AgentSelect) => SelectQueryBuilder<Schema, 'agents' | 'agent_details', Row>,
): Promise<Page<Row>> {
  const keys = await rareKeys(db, search);
  let select = refine(selectAgents(db, project, search, keys)).orderBy('agents.id');
  // A subquery, because a plain condition on the join makes PostgreSQL read every agent's details for each slice.
  const words = sql`(select words from agent_details as own where own."agentKey" = agents.key)`;
  if (search.text)
    select = select.where(
      sql<boolean>`${words} like ${`%${search.text.toLowerCase().replace(/[\\%_]/g, '\\$&')}%`} escape '\\'`,
    );

  async function execute(count: number): Promise<Row[]> {
    const rows: Row[] = [];
    for (let after: string | undefined = afterText(search); after !== undefined && rows.length < count;) {
      const end: string | undefined = keys ? undefined : await endOfSlice(db, project, after);
      const slice = select.where('agents.id', '>', after).limit(count - rows.length);
      rows.push(...(await (end ? slice.where('agents.id', '<=', end) : slice).execute()));
      after = end;
      if (end) await yieldToIo();
    }
    return rows;
  }
  return readPage(execute, search, 'id', (row) => row);
}
