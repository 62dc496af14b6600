import { sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import { fromJson } from '../db/schema.js';
import { readMoment } from '../db/steady-time.js';
import { backoffMs, SECOND } from '../support/time.js';
import type { ChannelRow } from './channel-store.js';
import type { SendResult } from './channels/channel-type.js';
import { composeMessage, type StoredMessage } from './compose.js';
import type { Message } from './message.js';
import { SEND_TIMEOUT_MS } from './transport.js';

/** The right to make one send. A channel has one at a time, which is what keeps its order. */
export interface Lease extends StoredMessage {
  channel: ChannelRow;
  replicaId: string;
}

const LEASE_MS = SEND_TIMEOUT_MS + 5 * SECOND;
const ATTEMPTS_KEPT = 20;

/** When the channel may next send. The lease of a replica that is known to be gone does not count. */
const freeAt = sql<number>`case
  when exists (select 1 from stillhere_replicas where id = channel."leasedBy") then channel."leasedUntil"
  else coalesce(channel."sendAfter", 0) end`;

/** The channels with something to deliver, and how long each must still wait. */
export async function pendingChannels(db: Queries): Promise<{ id: string; waitMs: number }[]> {
  const rows = await db.query
    .selectFrom('stillhere_channels as channel')
    .select(['id', freeAt.as('freeAt')])
    .where((eb) =>
      eb.exists(
        eb
          .selectFrom('stillhere_deliveries')
          .select('seq')
          .whereRef('channelId', '=', 'channel.id')
          .where('deliveredAt', 'is', null),
      ),
    )
    .orderBy('name')
    .execute();
  if (rows.length === 0) return [];
  const { steady } = await readMoment(db);
  return rows.map((row) => ({ id: row.id, waitMs: row.freeAt - steady }));
}

async function unsentMessage(
  tx: Transaction,
  channelId: string,
  steady: number,
): Promise<StoredMessage | undefined> {
  const row = await tx.query
    .selectFrom('stillhere_messages')
    .select(['seq', 'attempts', 'content'])
    .where('channelId', '=', channelId)
    .where('deliveredAt', 'is', null)
    .where((eb) => eb.or([eb('retryAt', 'is', null), eb('retryAt', '<=', steady)]))
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  return row?.content ? { ...row, message: fromJson<Message>(row.content) } : undefined;
}

/** Takes the channel's next message, if it has one and no other replica is sending. */
export async function takeLease(
  tx: Transaction,
  channelId: string,
  replicaId: string,
): Promise<Lease | undefined> {
  const { steady } = await readMoment(tx);
  const select = tx.query.selectFrom('stillhere_channels as channel').where('id', '=', channelId);
  if (!(await select.select('id').modifyEnd(tx.engine.lockFreeRows).executeTakeFirst())) return undefined;
  const channel = await select.selectAll().where(freeAt, '<=', steady).executeTakeFirst();
  if (!channel) return undefined;
  const stored = (await unsentMessage(tx, channelId, steady)) ?? (await composeMessage(tx, channel));
  if (!stored) return undefined;
  await tx.query
    .updateTable('stillhere_channels')
    .set({ leasedBy: replicaId, leasedUntil: steady + LEASE_MS })
    .where('id', '=', channelId)
    .execute();
  return { ...stored, channel, replicaId };
}

/** Records a send and gives the lease back. */
export async function settleLease(
  tx: Transaction,
  lease: Lease,
  result: SendResult,
  durationMs: number,
): Promise<void> {
  const { now, steady } = await readMoment(tx);
  const number = lease.attempts + 1;
  const error = result.outcome === 'delivered' ? null : result.error;
  const retryAt = steady + backoffMs(number);
  const sendAfter =
    result.outcome === 'unavailable' ? Math.max(retryAt, steady + (result.retryAfterMs ?? 0)) : null;
  await tx.query
    .updateTable('stillhere_channels')
    .set({ leasedBy: null, leasedUntil: null, sendAfter, lastError: error })
    .where('id', '=', lease.channel.id)
    .where('leasedBy', '=', lease.replicaId)
    .execute();

  const recorded = await tx.query
    .updateTable('stillhere_messages')
    .set((eb) => ({
      attempts: eb('attempts', '+', 1),
      lastError: error,
      retryAt: result.outcome === 'rejected' ? retryAt : null,
      ...(result.outcome === 'delivered' && { deliveredAt: now, content: null }),
    }))
    .where('seq', '=', lease.seq)
    .where('deliveredAt', 'is', null)
    .returning('attempts')
    .executeTakeFirst();
  // The channel was deleted, or another replica took over and has delivered it.
  if (!recorded) return;
  if (result.outcome === 'delivered') {
    await tx.query
      .updateTable('stillhere_deliveries')
      .set({ deliveredAt: now })
      .where('messageSeq', '=', lease.seq)
      .execute();
  }
  await tx.query
    .insertInto('stillhere_attempts')
    .values({
      messageSeq: lease.seq,
      number: recorded.attempts,
      at: now,
      durationMs: Math.round(durationMs),
      error,
    })
    .execute();
  await tx.query
    .deleteFrom('stillhere_attempts')
    .where('messageSeq', '=', lease.seq)
    .where('number', '<=', recorded.attempts - ATTEMPTS_KEPT)
    .execute();
}
