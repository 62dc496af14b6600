import { type Expression, type InsertObject, type Selectable, type SqlBool, sql } from 'kysely';
import { isolateFailures } from '../support/async/isolate.js';
import { pluck } from '../support/collections.js';
import type { Log } from '../support/log.js';
import { backoffMs } from '../support/time.js';
import type { Database, Queries, Transaction } from './database.js';
import type { OutboxConsumer, OutboxTable, Schema } from './schema.js';

export type OutboxEntry = Selectable<OutboxTable>;

export interface Consumer {
  name: OutboxConsumer;
  /** Acts on the entries, oldest first, in the transaction that removes them. */
  handle(tx: Transaction, entries: OutboxEntry[]): Promise<void>;
}

const BATCH_SIZE = 500;

export async function enqueue(
  tx: Transaction,
  entries: InsertObject<Schema, 'stillhere_outbox'>[],
): Promise<void> {
  if (entries.length === 0) return;
  await tx.query.insertInto('stillhere_outbox').values(entries).execute();
  tx.afterCommit('outboxFilled');
}

/** Drops the entries for these events, so that no consumer acts on them. */
export async function discardEvents(tx: Transaction, events: string[]): Promise<void> {
  await tx.query.deleteFrom('stillhere_outbox').where('event', 'in', events).execute();
}

/** True unless an earlier entry about the same agent meets the condition. */
function noEarlierEntry(condition: Expression<SqlBool>): Expression<SqlBool> {
  return sql`not exists (
    select 1 from stillhere_outbox as earlier
    where earlier."agentId" = stillhere_outbox."agentId" and earlier.consumer = stillhere_outbox.consumer
      and earlier.project = stillhere_outbox.project and earlier.seq < stillhere_outbox.seq and ${condition})`;
}

/** An entry that is backing off holds back later ones about the same agent, and no others. */
async function dueEntries(db: Queries, consumer: OutboxConsumer, steady: number): Promise<number[]> {
  const rows = await db.query
    .selectFrom('stillhere_outbox')
    .select('seq')
    .where('consumer', '=', consumer)
    .where((eb) => eb.or([eb('retryAt', 'is', null), eb('retryAt', '<=', steady)]))
    .where(noEarlierEntry(sql`earlier."retryAt" > ${steady}`))
    .orderBy('seq')
    .limit(BATCH_SIZE)
    .execute();
  return pluck(rows, 'seq');
}

async function consume(tx: Transaction, consumer: Consumer, seqs: number[]): Promise<number[]> {
  // Replicas take turns, so that events reach a channel in the order they happened.
  await tx.query
    .selectFrom('stillhere_outbox_consumers')
    .select('name')
    .where('name', '=', consumer.name)
    .modifyEnd(tx.engine.lockRows)
    .execute();
  const entries = await tx.query
    .deleteFrom('stillhere_outbox')
    .where(tx.engine.isAnyOf('seq', seqs))
    .where(noEarlierEntry(sql`not ${tx.engine.isAnyOf('earlier.seq', seqs)}`))
    .returningAll()
    .execute();
  entries.sort((a, b) => a.seq - b.seq);
  if (entries.length > 0) await consumer.handle(tx, entries);
  return pluck(entries, 'seq');
}

async function postpone(tx: Transaction, seq: number, steady: number): Promise<void> {
  const entry = await tx.query
    .selectFrom('stillhere_outbox')
    .select('failures')
    .where('seq', '=', seq)
    .executeTakeFirst();
  const failures = (entry?.failures ?? 0) + 1;
  await tx.query
    .updateTable('stillhere_outbox')
    .set({ failures, retryAt: steady + backoffMs(failures) })
    .where('seq', '=', seq)
    .execute();
}

/** Hands one batch to the consumer, and says how many entries it took. Retries go by the given steady time. */
export async function drainOutbox(
  db: Database,
  consumer: Consumer,
  steady: number,
  log: Log,
): Promise<number> {
  const consumed = await isolateFailures(
    await dueEntries(db, consumer.name, steady),
    (seqs) => db.write((tx) => consume(tx, consumer, seqs)),
    async (seq, err) => {
      if (db.engine.isOutage(err)) throw err;
      log.error({ err, seq }, `An event for ${consumer.name} failed and will be tried again`);
      await db.write((tx) => postpone(tx, seq, steady));
    },
  );
  return consumed.length;
}
