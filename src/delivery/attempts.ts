import { type AuditLog } from '../audit/log.js';
import type { Transaction } from '../db/database.js';
import { backoffMs, MINUTE, NEVER } from '../support/time.js';
import { type Moment, readMoment } from '../time/steady-time.js';
import { noteResult } from './channel-health.js';
import { type ChannelRow, typeOf } from './channel-store.js';
import type { SendResult } from './channels/common/channel-type.js';
import { splitMessage } from './messages/split.js';
import type { Lease } from './queue.js';
import { afterRejection } from './queue.js';

const ATTEMPTS_KEPT = 20;

const LONGEST_BROKEN_WAIT_MS = 15 * MINUTE;

/** A broken channel waits as long as it has been broken, which doubles the wait each time. */
function waitAfter(result: SendResult, attempt: number, brokenForMs: number): number {
  if (result.outcome === 'broken') return Math.min(Math.max(MINUTE, brokenForMs), LONGEST_BROKEN_WAIT_MS);
  return Math.max(result.retryAfterMs ?? 0, result.outcome === 'unavailable' ? backoffMs(attempt) : 0);
}

function isRefusal(result: SendResult): boolean {
  if (result.outcome === 'rejected') return !result.isPartial;
  return result.outcome === 'unavailable' ? result.isRefusal === true : result.outcome !== 'delivered';
}

/** A message that keeps failing while others get through is at fault itself. */
function withBlame(result: SendResult, { blame }: Lease): SendResult {
  const isOwnFault = result.outcome === 'unavailable' && result.mayBeOfMessage && blame === 'passed';
  return isOwnFault ? { outcome: 'rejected', error: result.error } : result;
}

/** Charges one send against the service's rate, and gives the time of the next. */
function rateLimit(channel: ChannelRow, steady: number): { paidUntil: number; sendAfter: number } {
  const { burst, everyMs } = typeOf(channel).rate ?? { burst: 1, everyMs: 0 };
  const paidUntil = Math.max(channel.paidUntil ?? 0, steady) + everyMs;
  return { paidUntil, sendAfter: paidUntil - (burst - 1) * everyMs };
}

async function recordAttempt(
  tx: Transaction,
  lease: Lease,
  result: SendResult,
  durationMs: number,
  { now, steady }: Moment,
): Promise<void> {
  const error = result.outcome === 'delivered' ? null : result.error;
  const isSuspected = result.outcome === 'unavailable' && result.mayBeOfMessage;
  const { repeatMs } = typeOf(lease.channel);
  const repeats = repeatMs !== undefined && lease.message.thread !== null;
  const recorded = await tx.query
    .updateTable('stillhere_messages')
    .set((eb) => ({
      attempts: eb('attempts', '+', 1),
      unanswered: eb('unanswered', '-', Number(isRefusal(result))),
      blame: lease.blame === 'passed' ? 'passed' : isSuspected ? 'suspected' : null,
      lastError: error,
      retryAt: result.outcome === 'rejected' ? steady + backoffMs(lease.attempts + 1) : null,
      ...(error === null && {
        deliveredAt: now,
        ...(repeats ? { repeatAt: steady + repeatMs } : { content: null }),
      }),
    }))
    .where('seq', '=', lease.seq)
    .where('deliveredAt', 'is', null)
    // A record is made again if the answer to its commit is lost, and a refusal must not count twice.
    .$if(error !== null, (update) => update.where('attempts', '=', lease.attempts))
    .returning(['attempts', 'unanswered'])
    .executeTakeFirst();
  // There is nothing to record for a repeat, a withdrawn message, or one that another replica has delivered.
  if (!recorded) return;
  // A batch that may have arrived before keeps its key, by which the receiver can drop a repeat. One that is too large cannot have.
  if (
    result.outcome === 'rejected' &&
    lease.message.episodes.length > 1 &&
    (result.isTooLarge || recorded.unanswered === 0)
  )
    return splitMessage(tx, lease, result.isTooLarge ? null : steady);
  if (error === null && lease.channel.lastError !== null)
    await tx.query
      .updateTable('stillhere_messages')
      .set({ blame: 'passed' })
      .where('channelId', '=', lease.channel.id)
      .where('deliveredAt', 'is', null)
      .where('blame', '=', 'suspected')
      .execute();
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
  answer: SendResult,
  durationMs: number,
): Promise<void> {
  const result = withBlame(answer, lease);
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

  // A result says nothing about settings that were changed while the request was in flight.
  const verdict: SendResult = channel.config === lease.channel.config ? result : { outcome: 'delivered' };
  const { paidUntil, sendAfter } = rateLimit(channel, steady);
  const waitMs = waitAfter(verdict, lease.attempts + 1, now - (channel.brokenAt ?? now));
  await tx.query
    .updateTable('stillhere_channels')
    .set({
      leasedBy: null,
      leasedUntil: null,
      paidUntil,
      rejectedUntil: verdict.outcome === 'rejected' ? afterRejection(channel, steady) : channel.rejectedUntil,
      sendAfter:
        verdict.outcome === 'broken' && verdict.stopTrying
          ? NEVER
          : Math.max(sendAfter, steady + Math.ceil(waitMs)),
    })
    .where('id', '=', channel.id)
    .execute();
  if (verdict === result) await noteResult(tx, audit, channel, result, steady);
}
