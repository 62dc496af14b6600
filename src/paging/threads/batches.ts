import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import { isFound } from '../../db/expressions.js';
import { linkTo } from '../../delivery/messages/dashboard-url.js';
import type { DeliveryRow } from '../../delivery/messages/draft.js';
import { awaitsItsNotice, type Composing, type Draft, draftOf } from '../../delivery/messages/draft.js';
import type { Message } from '../../delivery/messages/message.js';
import { distinct, pluck } from '../../support/collections.js';
import { shownEpisodesBySeq, toEpisode } from '../outages/episodes.js';

const MAX_EPISODES = 100;
/** Under the 100 kB that common receivers take by default. */
const MAX_EPISODE_BYTES = 80_000;

/** An episode's event waits while an earlier one of the same episode is in a message that has been rejected. */
const awaitsItsOpening = isFound(sql`stillhere_deliveries as earlier
  where earlier."episodeSeq" = delivery."episodeSeq" and earlier."channelId" = delivery."channelId"
    and earlier."messageSeq" + 0 is not null and earlier."deliveredAt" + 0 is null`);

/** A receiver that goes by agents needs each agent's events in their order, apart from those that it rejects. */
const followsOwnNews = isFound(sql`agent_offline_alerts as episode
  join stillhere_deliveries as earlier on earlier."episodeSeq" = episode.seq and earlier."channelId" = delivery."channelId"
  where episode.project = delivery.project and episode."agentId" = delivery."agentId"
    and earlier.seq + 0 < delivery.seq and earlier."deliveredAt" + 0 is null
    and (select "retryAt" from stillhere_messages where seq = earlier."messageSeq") is null`);

function readWaiting({ tx, channel }: Composing, wanted: Expression<SqlBool>): Promise<DeliveryRow[]> {
  return tx.query
    .selectFrom('stillhere_deliveries as delivery')
    .selectAll()
    .where('channelId', '=', channel.id)
    .where('messageSeq', 'is', null)
    .where(wanted)
    .where(sql<boolean>`not ${awaitsItsOpening} and not ${awaitsItsNotice}`)
    .orderBy('seq')
    .limit(MAX_EPISODES)
    .execute();
}

/** The first of the deliveries, and those right behind it that can share its request. */
function firstRunOf(deliveries: DeliveryRow[]): DeliveryRow[] {
  const [first] = deliveries;
  if (!first || first.notice) return deliveries.slice(0, 1);
  const firstOther = deliveries.findIndex(
    ({ event, severity, notice }) => event !== first.event || severity !== first.severity || notice !== null,
  );
  return firstOther === -1 ? deliveries : deliveries.slice(0, firstOther);
}

/** Deliveries go in their order, unless that would keep the opening of a live episode waiting for more than one request. */
async function nextRun(composing: Composing): Promise<DeliveryRow[]> {
  const readLive = (): Promise<DeliveryRow[]> =>
    readWaiting(composing, sql`"isLive" = 1 and not ${followsOwnNews}`);
  if (composing.isLiveOnly) return firstRunOf(await readLive());
  const waiting = await readWaiting(composing, sql`"deliveredAt" is null`);
  const run = firstRunOf(waiting);
  if (run.some(({ isLive }) => isLive) || (run.length === waiting.length && run.length < MAX_EPISODES))
    return run;
  const live = await readLive();
  const areAllNext = live.every(({ seq }, at) => seq === waiting[run.length + at]?.seq);
  if (live.length > 0) return areAllNext ? run : firstRunOf(live);
  // An opening that follows its own agent's backlog takes that along.
  const agentIds = distinct(pluck(await readWaiting(composing, sql`"isLive" = 1`), 'agentId'));
  if (agentIds.length === 0) return run;
  const episodes = composing.tx.query
    .selectFrom('agent_offline_alerts')
    .select('seq')
    .where('project', '=', composing.channel.project)
    .where(composing.tx.engine.isAnyOf('agentId', agentIds));
  return firstRunOf(await readWaiting(composing, composing.tx.engine.isAmong('episodeSeq', episodes)));
}

/** For machines: one batch of events that are alike. */
export async function draftBatch(composing: Composing): Promise<Draft | undefined> {
  const { tx, publicUrl } = composing;
  const run = await nextRun(composing);
  const [first] = run;
  if (!first) return undefined;
  const rows = await shownEpisodesBySeq(tx, pluck(run, 'episodeSeq'));
  const episodes: Message['episodes'] = [];
  const members: number[] = [];
  let bytes = 0;
  for (const { seq, episodeSeq } of run) {
    const row = rows.get(episodeSeq);
    const episode = row && { ...toEpisode(row), url: linkTo(publicUrl, row.project, 'episodes', row.id) };
    bytes += episode ? Buffer.byteLength(JSON.stringify(episode)) : 0;
    if (bytes > MAX_EPISODE_BYTES && members.length > 0) break;
    if (episode) episodes.push(episode);
    members.push(seq);
  }
  return {
    message: { ...draftOf(composing, first).message, episodes },
    members: tx.engine.isAnyOf('seq', members),
  };
}
