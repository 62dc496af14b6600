import { type Expression, type InsertObject, type Selectable, type SqlBool, sql } from 'kysely';
import { isolateFailures } from '../support/async/isolate.js';
import { chunks, distinct, pluck } from '../support/collections.js';
import type { Log } from '../support/log.js';
import { backoffMs } from '../support/time.js';
import type { Database, Queries, Transaction } from './database.js';
import { ROWS_PER_STATEMENT } from './database.js';
import { toJson } from './json.js';
import type { Notice, OutboxConsumer, OutboxTable, Schema } from './schema.js';

export type OutboxEntry = Selectable<OutboxTable>;

/** The writes that follow from what was read. */
export type Plan = (tx: Transaction) => Promise<void>;

export interface Consumer {
  name: OutboxConsumer;
  /** Decides what to do about the entries, oldest first. Its plan runs in the transaction that removes them. */
  plan(entries: OutboxEntry[]): Promise<Plan>;
}

const BATCH_SIZE = 500;

export async function enqueue(
  tx: Transaction,
  entries: InsertObject<Schema, 'stillhere_outbox'>[],
): Promise<void> {
  for (const some of chunks(entries, ROWS_PER_STATEMENT))
    await tx.query.insertInto('stillhere_outbox').values(some).execute();
  if (entries.length > 0) tx.afterCommit('outboxFilled');
}

/**
 * Tells one project, or all, of something that is not an outage. Opening a topic that is open, or ending one that is
 * not, sends nothing.
 */
export function raiseNotice(
  tx: Transaction,
  event: string,
  project: string | null,
  notice: Notice,
): Promise<void> {
  return enqueue(tx, [
    { consumer: 'subscriptions', event, project, notice: toJson(notice), createdAt: tx.engine.now() },
  ]);
}

/** Drops the entries for these events, so that no consumer acts on them, and gives their episodes. */
export async function discardEvents(tx: Transaction, events: string[]): Promise<number[]> {
  const rows = await tx.query
    .deleteFrom('stillhere_outbox')
    .where('event', 'in', events)
    .returning('episodeSeq')
    .execute();
  return distinct(pluck(rows, 'episodeSeq'));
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

/** Makes every plan that is being made for the consumer out of date, and keeps others waiting until the commit. */
export async function interrupt(tx: Transaction, name: OutboxConsumer, turn?: number): Promise<boolean> {
  const { numUpdatedRows } = await tx.query
    .updateTable('stillhere_outbox_consumers')
    .set((eb) => ({ turn: eb('turn', '+', 1) }))
    .where('name', '=', name)
    .where(turn === undefined ? sql<boolean>`true` : sql<boolean>`turn = ${turn}`)
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0;
}

/** Keeps the consumer from committing until this transaction ends. */
export async function lockConsumer(tx: Transaction, name: OutboxConsumer): Promise<void> {
  await tx.query
    .selectFrom('stillhere_outbox_consumers')
    .select('name')
    .where('name', '=', name)
    .modifyEnd(tx.engine.lockRows)
    .execute();
}

/**
 * Makes a plan outside any transaction, so that slow reads hold up no heartbeat, and then carries it out. If another
 * replica has committed for the same consumer meanwhile, it plans again.
 */
export async function takeTurn(
  db: Database,
  name: OutboxConsumer,
  makePlan: () => Promise<Plan | undefined>,
): Promise<void> {
  for (let isDone = false; !isDone;) {
    const { turn } = await db.query
      .selectFrom('stillhere_outbox_consumers')
      .select('turn')
      .where('name', '=', name)
      .executeTakeFirstOrThrow();
    const plan = await makePlan();
    if (!plan) return;
    isDone = await db.write(async (tx) => {
      const isCurrent = await interrupt(tx, name, turn);
      if (isCurrent) await plan(tx);
      return isCurrent;
    });
  }
}

async function consume(db: Database, consumer: Consumer, seqs: number[]): Promise<number[]> {
  let taken: number[] = [];
  await takeTurn(db, consumer.name, async () => {
    const entries = await db.query
      .selectFrom('stillhere_outbox')
      .selectAll()
      .where(db.engine.isAnyOf('seq', seqs))
      .where(noEarlierEntry(sql`not ${db.engine.isAnyOf('earlier.seq', seqs)}`))
      .orderBy('seq')
      .execute();
    taken = pluck(entries, 'seq');
    if (taken.length === 0) return undefined;
    const plan = await consumer.plan(entries);
    return async (tx) => {
      await tx.query.deleteFrom('stillhere_outbox').where(tx.engine.isAnyOf('seq', taken)).execute();
      await plan(tx);
    };
  });
  return taken;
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
    (seqs) => consume(db, consumer, seqs),
    async (seq, err) => {
      if (db.engine.isOutage(err)) throw err;
      log.error({ err, seq }, `An event for ${consumer.name} failed and will be tried again`);
      await db.write((tx) => postpone(tx, seq, steady));
    },
  );
  return consumed.length;
}
