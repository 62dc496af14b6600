import type { Expression, Insertable, RawBuilder, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../db/database.js';
import { type Database, PRUNE_BATCH_SIZE, ROWS_PER_STATEMENT } from '../db/database.js';
import { isFound } from '../db/expressions.js';
import { chunks, distinct, pluck } from '../support/collections.js';
import type { DeliveryRow } from './messages/draft.js';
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
  const withdrawn = await tx.query
    .deleteFrom('stillhere_deliveries')
    .where('deliveredAt', 'is', null)
    .where(wanted)
    .returning('messageSeq')
    .execute();
  const messages = distinct(pluck(withdrawn, 'messageSeq'));
  if (messages.length > 0) await withdrawMessages(tx, tx.engine.isAnyOf('seq', messages));
}

/** Drops the undelivered messages that meet the condition, and gives their deliveries, which wait for a new one. */
export async function withdrawMessages(
  { query, engine }: Transaction,
  wanted: Expression<SqlBool>,
): Promise<Pick<DeliveryRow, 'threadSeq' | 'episodeSeq'>[]> {
  const messages = await query
    .deleteFrom('stillhere_messages')
    .where('deliveredAt', 'is', null)
    .where(wanted)
    .returning('seq')
    .execute();
  if (messages.length === 0) return [];
  return query
    .updateTable('stillhere_deliveries')
    .set({ messageSeq: null })
    .where(engine.isAnyOf('messageSeq', pluck(messages, 'seq')))
    .returning(['threadSeq', 'episodeSeq'])
    .execute();
}

export async function deliverAgain(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  await tx.query
    .updateTable('stillhere_deliveries')
    .set({ messageSeq: null, deliveredAt: null })
    .where(wanted)
    .execute();
  tx.afterCommit('deliveriesReady');
}

/** Drops all record of the deliveries that meet the condition, so that they can be queued again. */
export async function forgetDeliveries(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  await withdrawDeliveries(tx, wanted);
  await tx.query.deleteFrom('stillhere_deliveries').where(wanted).execute();
}

/** Lets live openings pass these, whose episodes have ended. */
export async function markOver(tx: Transaction, deliverySeqs: number[]): Promise<void> {
  if (deliverySeqs.length > 0)
    await tx.query
      .updateTable('stillhere_deliveries')
      .set({ isLive: 0 })
      .where(tx.engine.isAnyOf('seq', deliverySeqs))
      .execute();
}

export async function stopRepeats(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  await tx.query
    .updateTable('stillhere_messages')
    .set({ repeatAt: null, content: null })
    .where(wanted)
    .where('repeatAt', 'is not', null)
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

/** For a query on `channel`: it has a delivery to make, or a repeat that is due by that steady time. */
export function hasWorkBy(steady: number): RawBuilder<boolean> {
  return sql`(exists (select 1 from stillhere_deliveries where "channelId" = channel.id and "deliveredAt" is null)
    or exists (select 1 from stillhere_messages where "channelId" = channel.id and "repeatAt" <= ${steady}))`;
}

/**
 * Whether a rejected message is about an earlier episode of an agent that is down again. It waits for the end of that,
 * or a receiver that goes by agents would take it for news of the present outage.
 */
export function isOvertaken(messageSeq: string): RawBuilder<boolean> {
  return isFound(sql`stillhere_deliveries as carried
    join agent_offline_alerts as earlier on earlier.seq = carried."episodeSeq"
    join agent_offline_alerts as later on later."agentKey" = earlier."agentKey" and later."endedAt" is null
    where carried."messageSeq" = ${sql.ref(messageSeq)} and carried."threadSeq" is null and later.seq > earlier.seq`);
}
