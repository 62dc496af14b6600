import { sql } from 'kysely';
import { toJson } from '../../db/json.js';
import { newId } from '../../support/ids.js';
import { stopRepeats } from '../deliveries.js';
import type { MessageTable } from '../tables.js';
import type { Composing, Drafter } from './draft.js';
import type { Message } from './message.js';

export interface StoredMessage {
  seq: number;
  attempts: number;
  blame?: MessageTable['blame'];
  message: Message;
}

const REPEATS_OF_A_RESOLUTION = 5;

/** Stores the channel's next message, with its key and its deliveries. None of them changes afterwards. */
export async function composeMessage(
  composing: Composing,
  drafter: Drafter,
): Promise<StoredMessage | undefined> {
  const { tx, channel } = composing;
  const draft = await drafter(composing);
  if (!draft) return undefined;
  const { threadSeq, topic } = draft;
  if (threadSeq !== undefined) await stopRepeats(tx, sql`"threadSeq" = ${threadSeq}`);
  if (topic !== undefined) await stopRepeats(tx, sql`"channelId" = ${channel.id} and topic = ${topic}`);
  const message: Message = { ...draft.message, key: newId('msg'), project: channel.project };
  const repeatsLeft = message.thread?.position === 'last' ? REPEATS_OF_A_RESOLUTION : null;
  const { seq } = await tx.query
    .insertInto('stillhere_messages')
    .values({
      key: message.key,
      channelId: channel.id,
      threadSeq,
      topic,
      content: toJson(message),
      repeatsLeft,
    })
    .returning('seq')
    .executeTakeFirstOrThrow();
  await tx.query.updateTable('stillhere_deliveries').set({ messageSeq: seq }).where(draft.members).execute();
  return { seq, attempts: 0, message };
}
