import type { Transaction } from '../../db/database.js';
import { toJson } from '../../db/json.js';
import { chunks, pluck, zip } from '../../support/collections.js';
import { newId } from '../../support/ids.js';
import type { StoredMessage } from './compose.js';

/** Replaces a webhook's batch by its two halves, each under a key of its own. */
export async function splitMessage(
  tx: Transaction,
  { seq, message }: StoredMessage,
  retryAt: number | null,
): Promise<void> {
  const { query, engine } = tx;
  const whole = await query
    .deleteFrom('stillhere_messages')
    .where('seq', '=', seq)
    .returning(['channelId', 'lastError'])
    .executeTakeFirst();
  if (!whole) return;
  const deliveries = await query
    .selectFrom('stillhere_deliveries')
    .select(['seq', 'isLive'])
    .where('messageSeq', '=', seq)
    .orderBy('seq')
    .execute();
  const size = Math.ceil(deliveries.length / 2);
  for (const [episodes, members] of zip([...chunks(message.episodes, size)], [...chunks(deliveries, size)])) {
    const key = newId('msg');
    // Live pages pass a half that has none of its own.
    const blame = members.some(({ isLive }) => isLive) ? null : 'suspected';
    const half = await query
      .insertInto('stillhere_messages')
      .values({
        ...whole,
        key,
        content: toJson({ ...message, key, episodes }),
        retryAt,
        blame,
        unanswered: 0,
      })
      .returning('seq')
      .executeTakeFirstOrThrow();
    await query
      .updateTable('stillhere_deliveries')
      .set({ messageSeq: half.seq })
      .where(engine.isAnyOf('seq', pluck(members, 'seq')))
      .execute();
  }
}
