import { sql } from 'kysely';
import { linkTo } from '../../delivery/messages/dashboard-url.js';
import { type Composing, type Draft, draftOf } from '../../delivery/messages/draft.js';
import type { Message } from '../../delivery/messages/message.js';
import { pluck } from '../../support/collections.js';
import { shownEpisodesBySeq, toEpisode } from '../outages/episodes.js';

const MAX_EPISODES = 100;
/** Under the 100 kB that common receivers take by default. */
const MAX_EPISODE_BYTES = 80_000;

/** An agent's event waits while an earlier event of the same agent is in a message that is not yet delivered. */
const awaitsEarlierNews = sql<boolean>`exists (
  select 1 from stillhere_deliveries as earlier
  where earlier."channelId" = delivery."channelId" and earlier."agentId" = delivery."agentId"
    and earlier."messageSeq" is not null and earlier."deliveredAt" is null)`;

/** For machines: the channel's oldest delivery, and those right behind it of the same event. */
export async function draftBatch(composing: Composing): Promise<Draft | undefined> {
  const { tx, channel, publicUrl } = composing;
  const waiting = await tx.query
    .selectFrom('stillhere_deliveries as delivery')
    .selectAll()
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('messageSeq', 'is', null)
    .where((eb) => eb.not(awaitsEarlierNews))
    .orderBy('seq')
    .limit(MAX_EPISODES)
    .execute();
  const [first] = waiting;
  if (!first) return undefined;
  const firstOther = first.notice ? 1 : waiting.findIndex(({ event }) => event !== first.event);
  const run = firstOther === -1 ? waiting : waiting.slice(0, firstOther);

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
