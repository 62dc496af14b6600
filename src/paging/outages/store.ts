import type { Expression, Selectable, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Queries, Transaction } from '../../db/database.js';
import { countIf, isFound } from '../../db/expressions.js';
import { isHeldBy } from '../holds/hold.js';
import type { Range } from '../incidents/clusters.js';
import type { OutageEpisodeTable } from '../tables.js';
import type { OutageRow } from './outage.js';

export type Link = Selectable<OutageEpisodeTable>;

export const isUnresolved = sql<boolean>`state <> 'resolved'`;

/** For a query on `outage`. A review must not overtake an event of the same outage, which will review it anyway. */
export const hasUnroutedEvent = isFound(sql`stillhere_outbox
  where "episodeSeq" = outage."episodeSeq" and consumer || '' = 'subscriptions'`);

/** The outages of these agents or pools that are not resolved, oldest first. */
export async function openOutagesOf(
  db: Queries,
  column: 'agentKey' | 'poolKey',
  keys: number[],
): Promise<OutageRow[]> {
  if (keys.length === 0) return [];
  const rows = await db.query
    .selectFrom('stillhere_outages')
    .selectAll()
    .where(db.engine.isAnyOf(column, keys))
    // The concatenation stops the query planner from reading every open outage instead of these subjects' own.
    .where(sql<boolean>`state || '' <> 'resolved'`)
    .execute();
  return rows.toSorted((a, b) => a.seq - b.seq);
}

export async function linksOf(db: Queries, episodeSeqs: number[]): Promise<Link[]> {
  if (episodeSeqs.length === 0) return [];
  return db.query
    .selectFrom('stillhere_outage_episodes')
    .selectAll()
    .where(db.engine.isAnyOf('episodeSeq', episodeSeqs))
    .execute();
}

/** Has the children of these agents that are down reviewed, since their parents' outages may have changed. */
export async function reviewChildrenOf(tx: Transaction, agentKeys: number[], steady: number): Promise<void> {
  if (agentKeys.length === 0) return;
  await tx.query
    .updateTable('stillhere_outages')
    .set({ reviewAt: steady })
    .where(tx.engine.isAnyOf('parentKey', agentKeys))
    .where(sql<boolean>`state in ('held', 'firing') and "parentKey" is not null`)
    .execute();
}

/** Has the held outages that began in the range reviewed, so that they join the incident that now covers it. */
export async function reviewHeldWithin(
  tx: Transaction,
  project: string,
  { from, to }: Range,
  steady: number,
): Promise<void> {
  await tx.query
    .updateTable('stillhere_outages')
    .set({ reviewAt: steady })
    .where('project', '=', project)
    .where(isUnresolved)
    .where(isHeldBy('pool'))
    .where((eb) => eb.between('since', from, to))
    .execute();
}

/** The project's agents that are down and whose page is held. */
export async function countHeld(db: Queries, project: string): Promise<number> {
  const { count } = await db.query
    .selectFrom('stillhere_outages')
    .select(countIf(sql`state = 'held' and hold <> 'unrouted' and "agentKey" is not null`).as('count'))
    .where('project', '=', project)
    .where(isUnresolved)
    .executeTakeFirstOrThrow();
  return count;
}

/** Has the open outages that meet the condition reviewed, as after a change of settings. */
export async function reviewAgain(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  await tx.query
    .updateTable('stillhere_outages')
    .set({ basis: null })
    .where(wanted)
    .where(isUnresolved)
    .execute();
}

/** Has rules given these episodes' triggers again, at their next review. */
export async function forgetTriggers(tx: Transaction, episodeSeqs: number[]): Promise<void> {
  await tx.query
    .updateTable('stillhere_outage_episodes')
    .set({ trigger: null })
    .where(tx.engine.isAnyOf('episodeSeq', episodeSeqs))
    .execute();
}
