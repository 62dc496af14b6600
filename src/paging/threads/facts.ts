import { type Selectable, type SelectQueryBuilder, sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import type { Schema } from '../../db/schema.js';
import { isOfThread } from '../../delivery/deliveries.js';
import { pluck } from '../../support/collections.js';
import type { ThreadTable } from '../tables.js';
import { SAMPLE_NAMES, type Sample } from '../wording.js';

export type ThreadRow = Selectable<ThreadTable>;

type Openings = SelectQueryBuilder<
  Schema & { delivery: Schema['stillhere_deliveries']; episode: Schema['agent_offline_alerts'] },
  'delivery' | 'episode',
  object
>;

/** The openings that were queued for the thread's channel, with their episodes. */
export function selectOpenings(db: Queries, thread: ThreadRow): Openings {
  return db.query
    .selectFrom('stillhere_deliveries as delivery')
    .innerJoin('agent_offline_alerts as episode', 'episode.seq', 'delivery.episodeSeq')
    .where(isOfThread(thread, 'delivery'))
    .where('delivery.event', '=', 'agent.offline');
}

/** Goes by deliveries, not by `endedAt`, so that it agrees with the thread's counts. */
export const isMissing = sql<boolean>`not exists (select 1 from stillhere_deliveries as ending
  where ending."episodeSeq" = delivery."episodeSeq" and ending."channelId" = delivery."channelId"
    and ending.event = 'agent.online')`;

export async function namesOf(openings: Openings): Promise<string[]> {
  const rows = await openings
    .select('episode.agentName')
    .orderBy('delivery.seq')
    .limit(SAMPLE_NAMES)
    .execute();
  return pluck(rows, 'agentName');
}

export async function sampleOf(openings: Openings): Promise<Sample> {
  const { count } = await openings
    .select((eb) => eb.fn.countAll<number>().as('count'))
    .executeTakeFirstOrThrow();
  return { names: await namesOf(openings), count };
}

/** An outage that people were told of goes on in each episode that continues it. */
export const isDownNow = sql<boolean>`(episode."endedAt" is null or exists (
  select 1 from agent_offline_alerts as later where later.continues = episode.seq and later."endedAt" is null))`;

export const lastEndedAt = sql<number | null>`coalesce(
  (select max(later."endedAt") from agent_offline_alerts as later where later.continues = episode.seq), episode."endedAt")`;
