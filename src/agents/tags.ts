import { type RawBuilder, sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import { ROWS_PER_STATEMENT } from '../db/database.js';
import { chunks, pluck, single } from '../support/collections.js';
import type { Labels } from './labels.js';

interface Tag {
  name: string;
  value: string;
}

export interface Tagged {
  type?: string | null;
  labels?: Labels;
  capabilities?: string[];
}

export function labelTagName(label: string): string {
  return `label:${label}`;
}

/** What an agent can be found by. A search asks for agents that have all of its own tags. */
function tagsOf({ type, labels = {}, capabilities = [] }: Tagged): Tag[] {
  return [
    ...(type ? [{ name: 'type', value: type }] : []),
    ...Object.entries(labels).map(([name, value]) => ({ name: labelTagName(name), value })),
    ...[...new Set(capabilities)].map((value) => ({ name: 'capability', value })),
  ];
}

export async function insertTags(tx: Transaction, agents: (Tagged & { key: number })[]): Promise<void> {
  const rows = agents.flatMap((agent) => tagsOf(agent).map((tag) => ({ agentKey: agent.key, ...tag })));
  for (const some of chunks(rows, ROWS_PER_STATEMENT))
    await tx.query.insertInto('agent_tags').values(some).execute();
}

export async function replaceTags(tx: Transaction, agents: (Tagged & { key: number })[]): Promise<void> {
  if (agents.length === 0) return;
  await tx.query
    .deleteFrom('agent_tags')
    .where(tx.engine.isAnyOf('agentKey', pluck(agents, 'key')))
    .execute();
  await insertTags(tx, agents);
}

const MAX_LABEL_NAMES = 200;

/** Steps from one name to the next along the index, rather than reading every tag. */
export async function labelNames(db: Queries, project: string): Promise<string[]> {
  const prefix = labelTagName('');
  const names: string[] = [];
  for (let after = prefix; names.length < MAX_LABEL_NAMES;) {
    const next = await db.query
      .selectFrom('agent_tags')
      .select('name')
      .where('name', '>', after)
      .where(sql<boolean>`(select project from agents where key = "agentKey") = ${project}`)
      .orderBy('name')
      .limit(1)
      .executeTakeFirst();
    if (!next?.name.startsWith(prefix)) break;
    names.push(next.name.slice(prefix.length));
    after = next.name;
  }
  return names;
}

/** True for an agent that has all the wanted tags. */
export function hasTags(wanted: Tagged): RawBuilder<boolean> {
  const each = tagsOf(wanted).map(
    ({ name, value }) =>
      sql`exists (select 1 from agent_tags where "agentKey" = agents.key and name = ${name} and value = ${value})`,
  );
  return sql`(${sql.join([sql`true`, ...each], sql` and `)})`;
}

const MAX_RARE_HOLDERS = 10_000;

/** The keys of the agents with one of the wanted tags, if some tag is rare enough to start a search from. */
export async function rareKeys(db: Queries, wanted: Tagged): Promise<number[] | undefined> {
  for (const { name, value } of tagsOf(wanted)) {
    const holders = db.query
      .selectFrom('agent_tags')
      .select('agentKey')
      .where('name', '=', name)
      .where('value', '=', value);
    if (await holders.limit(1).offset(MAX_RARE_HOLDERS).executeTakeFirst()) continue;
    return (await holders.execute()).map(({ agentKey }) => agentKey);
  }
  return undefined;
}

export function labelValue(label: string): RawBuilder<string | null> {
  return sql`(select value from agent_tags where "agentKey" = agents.key and name = ${labelTagName(label)})`;
}

/** As `hasTags`, for a scan in slices, where PostgreSQL would gather all the holders of a label anew for each slice. */
export function hasLabels(labels: Labels): RawBuilder<boolean> {
  const each = Object.entries(labels).map(([name, value]) => sql`${labelValue(name)} = ${value}`);
  return sql`coalesce(${sql.join([sql`true`, ...each], sql` and `)}, false)`;
}

/** True for an agent that matches any of the selectors. */
export function matchesAny(selectors: Labels[]): RawBuilder<boolean> {
  return sql`(${sql.join([sql`false`, ...selectors.map(hasLabels)], sql` or `)})`;
}

/** The keys of some agents, of any project, that have the first of these labels. */
export async function keysWithLabel(db: Queries, labels: Labels, limit: number): Promise<number[]> {
  const { name, value } = single(tagsOf({ labels }));
  const holders = db.query
    .selectFrom('agent_tags')
    .select('agentKey')
    .where('name', '=', name)
    .where('value', '=', value);
  return pluck(await holders.limit(limit).execute(), 'agentKey');
}
