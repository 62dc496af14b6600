import { type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Transaction } from '../db/database.js';
import { toJson } from '../db/json.js';
import { enqueue } from '../db/outbox.js';
import { backoffMs, HOUR } from '../support/time.js';
import { type Moment, readMoment } from '../time/steady-time.js';
import { type ChannelRow, typeOf } from './channel-store.js';
import type { SendResult } from './channels/common/channel-type.js';
import type { Lease } from './queue.js';

const ATTEMPTS_KEPT = 20;
const NEVER = Number.MAX_SAFE_INTEGER;

function waitAfter(result: SendResult, attempt: number): number {
  if (result.outcome === 'broken') return HOUR;
  return Math.max(result.retryAfterMs ?? 0, result.outcome === 'unavailable' ? backoffMs(attempt) : 0);
}

/** Charges one send against the service's rate, and gives the time of the next. */
function rateLimit(channel: ChannelRow, steady: number): { paidUntil: number; sendAfter: number } {
  const { burst, everyMs } = typeOf(channel).rate ?? { burst: 1, everyMs: 0 };
  const paidUntil = Math.max(channel.paidUntil ?? 0, steady) + everyMs;
  return { paidUntil, sendAfter: paidUntil - (burst - 1) * everyMs };
}

async function announceBroken(
  tx: Transaction,
  audit: AuditLog,
  channel: ChannelRow,
  error: string,
  now: number,
): Promise<void> {
  const { id, project, name } = channel;
  await audit.append(tx, [
    { project, actor: SYSTEM_ACTOR, action: 'channel.broken', target: id, details: { name, error } },
  ]);
  const notice = toJson({
    title: `The channel ${name} is broken`,
    text: `${error}\nWhat it has to deliver is kept until it is fixed.`,
    data: { channelId: id },
  });
  await enqueue(tx, [
    { consumer: 'subscriptions', event: 'channel.broken', project, notice, createdAt: now },
  ]);
}

async function recordAttempt(
  tx: Transaction,
  lease: Lease,
  result: SendResult,
  durationMs: number,
  { now, steady }: Moment,
): Promise<void> {
  const error = result.outcome === 'delivered' ? null : result.error;
  const { repeatMs } = typeOf(lease.channel);
  const repeats = repeatMs !== undefined && lease.message.thread !== null;
  const recorded = await tx.query
    .updateTable('stillhere_messages')
    .set((eb) => ({
      attempts: eb('attempts', '+', 1),
      lastError: error,
      retryAt: result.outcome === 'rejected' ? steady + backoffMs(lease.attempts + 1) : null,
      ...(error === null && {
        deliveredAt: now,
        ...(repeats ? { repeatAt: steady + repeatMs } : { content: null }),
      }),
    }))
    .where('seq', '=', lease.seq)
    .where('deliveredAt', 'is', null)
    .returning('attempts')
    .executeTakeFirst();
  // There is nothing to record for a repeat, a withdrawn message, or one that another replica has delivered.
  if (!recorded) return;
  if (error === null)
    await tx.query
      .updateTable('stillhere_deliveries')
      .set({ deliveredAt: now })
      .where('messageSeq', '=', lease.seq)
      .execute();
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

/** Records a send and gives the lease back. */
export async function recordSend(
  tx: Transaction,
  audit: AuditLog,
  lease: Lease,
  result: SendResult,
  durationMs: number,
): Promise<void> {
  const moment = await readMoment(tx);
  const { now, steady } = moment;
  const channel = await tx.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('id', '=', lease.channel.id)
    .where('leasedBy', '=', lease.replicaId)
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirst();
  await recordAttempt(tx, lease, result, durationMs, moment);
  tx.afterCommit('sendRecorded', { type: lease.channel.type, outcome: result.outcome });
  if (!channel) return;

  // A failure says nothing about settings that were changed while the request was in flight.
  const verdict: SendResult = channel.config === lease.channel.config ? result : { outcome: 'delivered' };
  const { paidUntil, sendAfter } = rateLimit(channel, steady);
  const brokenAt = {
    delivered: null,
    broken: channel.brokenAt ?? now,
    rejected: channel.brokenAt,
    unavailable: channel.brokenAt,
  }[verdict.outcome];
  await tx.query
    .updateTable('stillhere_channels')
    .set({
      leasedBy: null,
      leasedUntil: null,
      paidUntil,
      sendAfter:
        verdict.outcome === 'broken' && verdict.stopTrying
          ? NEVER
          : Math.max(sendAfter, steady + Math.ceil(waitAfter(verdict, lease.attempts + 1))),
      lastError: verdict.outcome === 'delivered' ? null : verdict.error,
      brokenAt,
    })
    .where('id', '=', channel.id)
    .execute();
  if (verdict.outcome === 'broken' && channel.brokenAt === null)
    await announceBroken(tx, audit, channel, verdict.error, now);
}
