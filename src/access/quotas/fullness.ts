import { type Database, readNow, type Transaction } from '../../db/database.js';
import { raiseNotice } from '../../db/outbox.js';
import type { Notice } from '../../db/schema.js';
import { Refusal } from '../../support/errors.js';
import { formatBytes, formatCount } from '../../support/format.js';
import { MINUTE, SECOND } from '../../support/time.js';
import type { EnrolmentKeyRow } from '../tables.js';
import { keysToReview, lockKeys, passedQuota, settle } from './ledger.js';

/** Agents that come and go at the limit free a place all the time, and must not be a notice each. */
const CALM_MS = 5 * MINUTE;
/** Refused agents retry without end, so their refusals are written down only this often. */
const NOTE_EVERY_MS = 10 * SECOND;

export type Quota = NonNullable<ReturnType<typeof passedQuota>>;

function explain({ id, maxAgents, maxBytes }: EnrolmentKeyRow, quota: Quota): string {
  const limit =
    quota === 'agents'
      ? `${formatCount(maxAgents)} agents`
      : `${formatBytes(maxBytes)} of ids, names and labels`;
  return (
    `A new agent would pass the enrolment key's quota of ${limit}. Its enrolled agents are not affected. ` +
    `Remove some, or raise the quota with \`stillhere enrolment-keys set ${id} --max-${quota}\`.`
  );
}

export function refusalFor(key: EnrolmentKeyRow, quota: Quota): Refusal {
  return new Refusal('conflict', explain(key, quota));
}

function noticeOf({ id, name }: EnrolmentKeyRow, isOver: boolean, title: string, text: string): Notice {
  return {
    title: `The enrolment key ${name} ${title}`,
    text,
    data: { enrolmentKeyId: id, enrolmentKeyName: name },
    standing: { topic: `enrolment_key ${id}`, isOver },
  };
}

/** Records that a locked key refused an agent of this size, and tells people unless they know already. */
export async function noteRefusal(
  tx: Transaction,
  key: EnrolmentKeyRow,
  quota: Quota,
  bytes: number,
): Promise<void> {
  const now = await readNow(tx);
  if (key.refusedAt !== null && Math.abs(now - key.refusedAt) < NOTE_EVERY_MS) return;
  await tx.query
    .updateTable('stillhere_enrolment_keys')
    .set({ fullAt: key.fullAt ?? now, refusedAt: now, refusedBytes: bytes })
    .where('key', '=', key.key)
    .execute();
  if (key.fullAt !== null) return;
  const text = `Agents that it refuses are not watched. ${explain(key, quota)}`;
  await raiseNotice(tx, 'enrolment_key.full', key.project, noticeOf(key, false, 'is full', text));
}

/** Ends a locked and settled key's notice, if the key is revoked or has room for the agent that it last refused. */
export async function endNoticeIfFreed(tx: Transaction, key: EnrolmentKeyRow): Promise<EnrolmentKeyRow> {
  const isRevoked = key.revokedAt !== null;
  if (key.fullAt === null || (!isRevoked && passedQuota(key, 1, key.refusedBytes))) return key;
  const cleared = { fullAt: null, refusedAt: null, refusedBytes: 0 };
  await tx.query.updateTable('stillhere_enrolment_keys').set(cleared).where('key', '=', key.key).execute();
  const notice = isRevoked
    ? noticeOf(key, true, 'was revoked', 'It was full, and is now no longer in use.')
    : noticeOf(key, true, 'has room again', 'New agents can enrol with it.');
  await raiseNotice(tx, 'enrolment_key.freed', key.project, notice);
  return { ...key, ...cleared };
}

/** Settles the keys that agents have left, and ends the notices of those that have refused none for a while. */
export async function reviewFullness(db: Database): Promise<void> {
  for (const key of await keysToReview(db)) {
    await db.write(async (tx) => {
      for (const locked of await lockKeys(tx, [key])) {
        const settled = await settle(tx, locked);
        // A clock that stepped back must not keep the notice standing.
        if (Math.abs((await readNow(tx)) - (settled.refusedAt ?? 0)) >= CALM_MS)
          await endNoticeIfFreed(tx, settled);
      }
    });
  }
}
