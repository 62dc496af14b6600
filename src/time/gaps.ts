import { z } from 'zod';
import { MAX_THRESHOLD_SECONDS } from '../agents/fields.js';
import { type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Queries, Transaction } from '../db/database.js';
import { raiseNotice } from '../db/outbox.js';
import type { Notice } from '../db/schema.js';
import { Timestamp } from '../support/fields.js';
import { DAY, formatDuration, SECOND, toIso, toSeconds } from '../support/time.js';
import type { Gap } from './stretches.js';

function lengthOf({ startedAt, endedAt }: Gap): number {
  return endedAt - startedAt;
}

function noticeOf(gap: Gap): Notice {
  const lengthMs = lengthOf(gap);
  const duration = formatDuration(Math.abs(lengthMs));
  const data = toGapView(gap);
  return {
    title:
      lengthMs < 0 ? `The clock stepped back by ${duration}` : `Stillhere was not watching for ${duration}`,
    text: `The time from ${data.startedAt} to ${data.endedAt} does not count as silence for any agent.`,
    data,
  };
}

/** Stores the gap, and announces it once if it is longer than the given time. */
export async function recordGap(
  tx: Transaction,
  audit: AuditLog,
  gap: Gap,
  announceAboveMs: number,
): Promise<void> {
  const newest = await tx.query
    .selectFrom('stillhere_gaps')
    .selectAll()
    .orderBy('seq', 'desc')
    .limit(1)
    .executeTakeFirst();
  // With no watched time between them two gaps are one, so a long overload stores a single row.
  const extended =
    newest?.endedAt === gap.startedAt && lengthOf(newest) >= 0 && lengthOf(gap) >= 0 ? newest : undefined;
  if (extended) {
    await tx.query
      .updateTable('stillhere_gaps')
      .set({ endedAt: gap.endedAt })
      .where('seq', '=', extended.seq)
      .execute();
  } else {
    await tx.query.insertInto('stillhere_gaps').values(gap).execute();
  }

  const whole = { startedAt: (extended ?? gap).startedAt, endedAt: gap.endedAt };
  const announced = extended !== undefined && lengthOf(extended) > announceAboveMs;
  if (announced || Math.abs(lengthOf(whole)) <= announceAboveMs) return;
  const notice = noticeOf(whole);
  await audit.append(tx, [
    { project: null, actor: SYSTEM_ACTOR, action: 'server.gap', details: notice.data },
  ]);
  await raiseNotice(tx, 'server.gap', null, notice);
}

export const GapView = z.object({
  startedAt: Timestamp,
  endedAt: Timestamp,
  seconds: z.number().describe('Negative if the clock stepped back.'),
});
export type GapView = z.output<typeof GapView>;

function toGapView(gap: Gap): GapView {
  return { startedAt: toIso(gap.startedAt), endedAt: toIso(gap.endedAt), seconds: toSeconds(lengthOf(gap)) };
}

/** Newest first. */
export async function listGaps(db: Queries, endedAfter: number, limit: number): Promise<GapView[]> {
  const rows = await db.query
    .selectFrom('stillhere_gaps')
    .selectAll()
    .where('endedAt', '>', endedAfter)
    .orderBy('seq', 'desc')
    .limit(limit)
    .execute();
  return rows.map(toGapView);
}

/** No deadline reaches further back than the longest timeout plus the longest grace. */
const GAP_RETENTION_MS = 2 * MAX_THRESHOLD_SECONDS * SECOND + 200 * DAY;

/** Removes the gaps that no deadline can reach back to. */
export async function pruneGaps(tx: Transaction, now: number): Promise<void> {
  await tx.query
    .deleteFrom('stillhere_gaps')
    .where('endedAt', '<', now - GAP_RETENTION_MS)
    .execute();
}
