import type { Expression, Insertable, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../db/database.js';
import { type Database, PRUNE_BATCH_SIZE, ROWS_PER_STATEMENT } from '../db/database.js';
import { chunks } from '../support/collections.js';
import type { DeliveryTable } from './tables.js';

export async function queueDeliveries(
  tx: Transaction,
  deliveries: Insertable<DeliveryTable>[],
): Promise<void> {
  for (const some of chunks(deliveries, ROWS_PER_STATEMENT))
    await tx.query.insertInto('stillhere_deliveries').values(some).execute();
  if (deliveries.length > 0) tx.afterCommit('deliveriesReady');
}

/** Drops the unsent deliveries that meet the condition, and the messages that carry them. Those messages' other deliveries wait for a new one. */
export async function withdrawDeliveries(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  const { query, engine } = tx;
  const withdrawn = await query
    .deleteFrom('stillhere_deliveries')
    .where('deliveredAt', 'is', null)
    .where(wanted)
    .returning('messageSeq')
    .execute();
  const messages = withdrawn.flatMap(({ messageSeq }) => messageSeq ?? []);
  if (messages.length === 0) return;
  await query.deleteFrom('stillhere_messages').where(engine.isAnyOf('seq', messages)).execute();
  await query
    .updateTable('stillhere_deliveries')
    .set({ messageSeq: null })
    .where(engine.isAnyOf('messageSeq', messages))
    .execute();
}

/** Removes one batch of the old messages and notices that no episode takes along, and says whether more may be left. */
export function pruneDeliveries(db: Database, cutoff: number): Promise<boolean> {
  return db.write(async ({ query, engine }) => {
    await query
      .deleteFrom('stillhere_deliveries')
      .where('episodeSeq', 'is', null)
      .where('deliveredAt', '<', cutoff)
      .execute();
    const messages = query
      .selectFrom('stillhere_messages as message')
      .select('seq')
      .where('deliveredAt', '<', cutoff)
      .where('repeatAt', 'is', null)
      .where(sql<boolean>`not exists (select 1 from stillhere_deliveries where "messageSeq" = message.seq)`)
      .limit(PRUNE_BATCH_SIZE);
    const { numDeletedRows } = await query
      .deleteFrom('stillhere_messages')
      .where(engine.isAmong('seq', messages))
      .executeTakeFirstOrThrow();
    return Number(numDeletedRows) === PRUNE_BATCH_SIZE;
  });
}

/** Records that the thread's last message, which has been delivered, already said what these deliveries would. */
export async function creditToLastMessage(
  tx: Transaction,
  threadSeq: number,
  wanted: Expression<SqlBool>,
): Promise<void> {
  const messageSeq = sql<number>`(select max(seq) from stillhere_messages where "threadSeq" = ${threadSeq})`;
  await tx.query
    .updateTable('stillhere_deliveries')
    .set({ messageSeq, deliveredAt: tx.engine.now() })
    .where(wanted)
    .execute();
}

/** Drops the reminders that are in no message yet and that meet the condition. */
export function withdrawReminders(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  return withdrawDeliveries(tx, sql`${wanted} and event = 'agent.reminder' and "messageSeq" is null`);
}
