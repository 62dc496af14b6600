import { fromJson } from '../../db/json.js';
import { nextSlot, slotOwedAfter } from '../../support/cron.js';
import { elapsedSince, MAX_ALLOWANCE_MS } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { effectiveThresholds, isNew } from '../liveness.js';
import type { Trouble } from './trouble.js';

export const MISSED_RUN: Trouble = {
  noun: 'jobs',
  one: 'missed its run',
  many: 'missed their runs',
  since: 'Due at',
  isSilence: true,
  comesOfSilence: true,
};

/** The scheduled time that a job must meet next; null for an agent with no schedule. */
export function owedSlotOf(agent: DeadlineRow): number | null {
  const { schedule, lastSeen, slotAt, slotFor } = agent;
  if (schedule === null) return null;
  if (slotFor === lastSeen) return slotAt;
  // Being added is no early success, so a new job owes the very next slot.
  return Math.min(
    (isNew(agent) ? nextSlot : slotOwedAfter)(fromJson(schedule), lastSeen),
    Number.MAX_SAFE_INTEGER,
  );
}

/** A job has not succeeded within its grace after the slot that it owes. */
export function missedRun(
  agent: DeadlineRow,
  { stretches, now, defaults }: WatchedTime,
): Deadline | undefined {
  const slot = owedSlotOf(agent);
  if (slot === null) return undefined;
  const elapsed = slot > now ? { watchedMs: now - slot, gapMs: null } : elapsedSince(stretches, slot);
  const allowanceMs = elapsed.gapMs === null ? 0 : MAX_ALLOWANCE_MS;
  const waitMs = effectiveThresholds(agent, defaults).graceMs + allowanceMs - elapsed.watchedMs;
  return {
    reason: 'missed_run',
    since: slot,
    ...elapsed,
    waitMs,
    detail: isNew(agent) ? 'It has never run.' : undefined,
  };
}
