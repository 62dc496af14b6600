import { sql } from 'kysely';
import type { Transaction } from '../../database.js';
import type { Json } from '../../json.js';
import { fromJson } from '../../json.js';

export const POOL_COLUMNS = `
  alter table stillhere_pools add column expected bigint;
  alter table stillhere_pools add column "stableMs" bigint;
  alter table stillhere_pools add column "healthySince" bigint;
  alter table stillhere_pools add column learnt bigint not null default 0;
  alter table stillhere_pools add column "shrunkFrom" bigint not null default 0;
  alter table stillhere_pools add column "shrunkAt" bigint not null default 0;
  alter table stillhere_pools add column levels text not null default '[]';
  alter table stillhere_pools add column "newestKey" bigint not null default 0;
  alter table stillhere_pools add column cleared bigint not null default 0;
  alter table stillhere_pools add column forgotten bigint not null default 0;
  update stillhere_pools set "newestKey" = (select coalesce(max(key), 0) from agents),
    "healthySince" = case when "belowSince" is null then "armedAt" end`;

/** The most of these lifetimes that overlap. */
function mostAtOnce(lives: { createdAt: number; lastSeen: number }[]): number {
  const changes = lives.flatMap(({ createdAt, lastSeen }) => [
    { at: createdAt, by: 1 },
    { at: Math.max(createdAt, lastSeen), by: -1 },
  ]);
  let [alive, most] = [0, 0];
  for (const { by } of changes.toSorted((a, b) => a.at - b.at || b.by - a.by)) {
    alive += by;
    most = Math.max(most, alive);
  }
  return most;
}

/** Format 1 counted dead members and their replacements alike, so the size is the most that were alive together. */
export async function learnSizes({ query }: Transaction): Promise<void> {
  const pools = await sql<{ key: number; project: string; selector: Json<Record<string, string>> }>`
    select key, project, selector from stillhere_pools`.execute(query);
  for (const { key, project, selector } of pools.rows) {
    const labels = Object.entries(fromJson(selector)).map(
      ([name, value]) =>
        sql`agents.key in (select "agentKey" from agent_tags where name = ${`label:${name}`} and value = ${value})`,
    );
    const { rows } = await sql<{ createdAt: number; lastSeen: number }>`
      select "createdAt", "lastSeen" from agents join agent_details on "agentKey" = key
      where ${sql.join([sql`project = ${project} and "lastSeen" <> coalesce("newAt", -1)`, ...labels], sql` and `)}`.execute(
      query,
    );
    const most = mostAtOnce(rows);
    await sql`update stillhere_pools set learnt = case when alive > ${most} then alive else ${most} end where key = ${key}`.execute(
      query,
    );
  }
}
