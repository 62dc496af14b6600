import { sql } from 'kysely';
import type { Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/schema.js';
import { episodesBySeq, toEpisode } from '../detection/episodes.js';
import { newId } from '../support/ids.js';
import { toIso } from '../support/time.js';
import type { ChannelRow } from './channel-store.js';
import type { Message } from './message.js';

export interface StoredMessage {
  seq: number;
  attempts: number;
  message: Message;
}

const MAX_EPISODES_PER_MESSAGE = 100;

/** Under the 100 kB that common receivers take by default. */
const MAX_EPISODE_BYTES = 64_000;

/** News of an agent waits while earlier news of it is in a message that the receiver has not taken. */
const awaitsEarlierNews = sql<boolean>`exists (
  select 1 from stillhere_deliveries as earlier
  where earlier."channelId" = delivery."channelId" and earlier."agentId" = delivery."agentId"
    and earlier."messageSeq" is not null and earlier."deliveredAt" is null)`;

/** Fixes the channel's next message: its oldest delivery, and those right behind it of the same event. */
export async function composeMessage(
  tx: Transaction,
  channel: ChannelRow,
): Promise<StoredMessage | undefined> {
  const waiting = await tx.query
    .selectFrom('stillhere_deliveries as delivery')
    .selectAll()
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('messageSeq', 'is', null)
    .where((eb) => eb.not(awaitsEarlierNews))
    .orderBy('seq')
    .limit(MAX_EPISODES_PER_MESSAGE)
    .execute();
  const [first] = waiting;
  if (!first) return undefined;
  const firstOther = first.notice ? 1 : waiting.findIndex(({ event }) => event !== first.event);
  const run = firstOther === -1 ? waiting : waiting.slice(0, firstOther);

  const episodes = await episodesBySeq(
    tx,
    run.map(({ episodeSeq }) => episodeSeq),
  );
  let bytes = 0;
  const members = run.filter((delivery) => {
    const episode = episodes.get(delivery.episodeSeq);
    bytes += episode ? Buffer.byteLength(JSON.stringify(toEpisode(episode))) : 0;
    return delivery === first || bytes <= MAX_EPISODE_BYTES;
  });
  const message: Message = {
    key: newId('msg'),
    event: first.event,
    timestamp: toIso(first.createdAt),
    project: channel.project,
    episodes: members.flatMap(({ episodeSeq }) => episodes.get(episodeSeq) ?? []).map(toEpisode),
    notice: first.notice === null ? null : fromJson(first.notice),
  };
  const { seq } = await tx.query
    .insertInto('stillhere_messages')
    .values({ key: message.key, channelId: channel.id, content: toJson(message) })
    .returning('seq')
    .executeTakeFirstOrThrow();
  await tx.query
    .updateTable('stillhere_deliveries')
    .set({ messageSeq: seq })
    .where(
      tx.engine.isAnyOf(
        'seq',
        members.map((member) => member.seq),
      ),
    )
    .execute();
  return { seq, attempts: 0, message };
}
