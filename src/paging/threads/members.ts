import type { RawBuilder, Selectable, SelectQueryBuilder, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import type { Schema } from '../../db/schema.js';
import { isHeldBy } from '../holds/hold.js';
import type { OutageRow } from '../outages/outage.js';
import type { OutageTable, ThreadOutageTable, ThreadTable } from '../tables.js';

export type ThreadRow = Selectable<ThreadTable>;

export type Members = SelectQueryBuilder<
  Schema & { member: ThreadOutageTable; outage: OutageTable },
  'member' | 'outage',
  object
>;

export function selectMembers(db: Queries, threadSeq: number): Members {
  return db.query
    .selectFrom('stillhere_thread_outages as member')
    .innerJoin('stillhere_outages as outage', 'outage.seq', 'member.outageSeq')
    .where('member.threadSeq', '=', threadSeq);
}

export const isTold = sql<boolean>`member.role = 'told'`;

export const isSilenced = isHeldBy('silence');

/** For a query on `outage`: the thread has news of it, of one of these events, that is in no message yet. */
export function hasNews(threadSeq: number, events: string[]): RawBuilder<boolean> {
  return isFound(sql`stillhere_deliveries as news
    where news."episodeSeq" in (outage.seq, outage."episodeSeq") and news."threadSeq" + 0 = ${threadSeq}
      and news."messageSeq" + 0 is null and news.event in (${sql.join(events)})`);
}

/** For a query on `outage`: its episode is over, and routing has yet to get that far. */
const isEnding = isFound(sql`stillhere_outbox
  where "episodeSeq" = outage."episodeSeq" and event = 'agent.online' and consumer || '' = 'subscriptions'`);

export const isDown = sql<boolean>`outage.state || '' in ('held', 'firing') and not ${isEnding}`;

const isWaiting = sql`"threadSeq" is not null and "deliveredAt" is null and "messageSeq" is null`;

/** The deliveries of a thread that are in no message yet. */
export function isWaitingIn(threadSeq: number): RawBuilder<boolean> {
  return sql`"threadSeq" = ${threadSeq} and ${isWaiting}`;
}

export function isWaitingAmong({ engine }: Queries, threadSeqs: number[]): RawBuilder<boolean> {
  return sql`${engine.isAnyOf('threadSeq', threadSeqs)} and ${isWaiting}`;
}

/** For a query on deliveries: it is this one or a later one, and is about a failure. */
export function isFailureFrom(deliverySeq: number): RawBuilder<boolean> {
  return sql`seq >= ${deliverySeq} and exists (
    select 1 from agent_offline_alerts as episode where episode.seq = "episodeSeq" and episode.reason = 'failure')`;
}

function hasOpenSuccessor(subject: 'agentKey' | 'poolKey'): RawBuilder<boolean> {
  return isFound(sql`stillhere_outages as later
    where later.${sql.id(subject)} = outage.${sql.id(subject)} and later.seq > outage.seq and later."endedAt" is null`);
}

/** For a query on deliveries: it is about any episode of these outages. */
export function isAboutOutages({ query, engine }: Queries, outageSeqs: number[]): RawBuilder<SqlBool> {
  const episodes = query
    .selectFrom('stillhere_outage_episodes')
    .select('episodeSeq')
    .where(engine.isAnyOf('outageSeq', outageSeqs));
  return engine.isAmong('episodeSeq', episodes);
}

/** For a query on `outage`: its subject has had another since, which is not over. */
export const isDownAgain = sql<boolean>`(${hasOpenSuccessor('agentKey')} or ${hasOpenSuccessor('poolKey')})`;

/** An outage that is still open if there is one, and a silent agent before a pool, and that before a job. */
export function readLead(members: Members): Promise<OutageRow | undefined> {
  return members
    .selectAll('outage')
    .where(isTold)
    .orderBy(sql`case outage.state when 'firing' then 0 when 'settling' then 1 else 2 end`)
    .orderBy(isEnding)
    .orderBy(sql`outage.reason <> 'silence'`)
    .orderBy(sql`outage."poolKey" is null`)
    .orderBy('member.outageSeq')
    .limit(1)
    .executeTakeFirst();
}
