import type { RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { Queries, Transaction } from '../../db/database.js';
import { Database } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import { lockConsumer } from '../../db/outbox.js';
import { withdrawMessages } from '../../delivery/deliveries.js';
import { distinct, pluck } from '../../support/collections.js';

/** For a query on `message`: it opens a thread in which all has ended, or news has overtaken it. */
const isOutdatedInThread =
  isFound(sql`stillhere_threads as thread where thread.seq = message."threadSeq" and (
  (thread."firingCount" = 0 and thread.state = 'open' and thread.messages = 1)
  or (thread."newsAt" > thread."sentAt" and (thread."firingCount" = 0 or message."retryAt" is not null)))`);

/** For a query on `message`: it is a catch-up that stands in the way of a new thread, or could take that along. */
function isOutdatedCatchUp(steady: number): RawBuilder<boolean> {
  return sql`message."threadSeq" is null and message."retryAt" is null
    and ${isFound(sql`stillhere_deliveries where "messageSeq" = message.seq and "threadSeq" + 0 is not null`)}
    and ${isFound(sql`stillhere_threads where "channelId" = message."channelId" and "dueAt" <= ${steady} and state = 'new'`)}`;
}

async function takeBack(
  tx: Transaction,
  { seq, threadSeq }: { seq: number; threadSeq: number | null },
  steady: number,
): Promise<void> {
  const deliveries = await withdrawMessages(tx, sql`seq = ${seq} and unanswered = 0`);
  // A reminder is not one of its thread's own messages.
  const threads = distinct(
    pluck(
      deliveries.filter(({ episodeSeq }) => episodeSeq !== null),
      'threadSeq',
    ),
  );
  const update = tx.query.updateTable('stillhere_threads').where(tx.engine.isAnyOf('seq', threads));
  const messages = threadSeq === null ? sql<number>`0` : sql<number>`messages - 1`;
  await update.set({ state: 'open', messages, lastWords: null, dueAt: steady, sentAt: null }).execute();
  await update.set({ state: 'new', subject: null }).where('messages', '=', 0).execute();
}

/** Takes back the messages that have surely not arrived and are out of date, so that their news is worded anew. */
export async function withdrawOutdated(db: Database, channelId: string, steady: number): Promise<void> {
  const readOutdated = ({ query }: Queries): Promise<{ seq: number; threadSeq: number | null }[]> =>
    query
      .selectFrom('stillhere_messages as message')
      .select(['seq', 'threadSeq'])
      .where('channelId', '=', channelId)
      .where('deliveredAt', 'is', null)
      .where('unanswered', '=', 0)
      .where(sql<boolean>`(${isOutdatedInThread} or (${isOutdatedCatchUp(steady)}))`)
      .execute();
  if ((await readOutdated(db)).length === 0) return;
  await db.write(async (tx) => {
    await lockConsumer(tx, 'subscriptions');
    for (const message of await readOutdated(tx)) await takeBack(tx, message, steady);
  });
}
