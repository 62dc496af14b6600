import { fromJson } from '../../db/json.js';
import { nextSlot, slotOwedAfter } from '../../support/schedule/slots.js';
import { SECOND } from '../../support/time.js';
import type { Elapsed, Stretch } from '../../time/stretches.js';
import { elapsedSinceDue, MAX_ALLOWANCE_MS, sinceLastGap } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { effectiveThresholds, isNew } from '../liveness.js';
import type { Trouble } from './trouble.js';

export const MISSED_RUN: Trouble = {
  noun: 'jobs',
  one: 'missed its run',
  past: 'missed its run',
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
  return (isNew(agent) ? nextSlot : slotOwedAfter)(fromJson(schedule), lastSeen);
}

/** What a client may add to the waits between its tries, such as one try's own timeout. */
const RETRY_SLACK_MS = 15 * SECOND;

/**
 * What is left of a job's grace, allowing for a gap. A client that doubles its waits tries again no later after a gap
 * than the gap was long. A step back of the clock earns the whole allowance, since it can make a job run twice or late.
 */
function withAllowance(graceLeftMs: number, { gapMs }: Elapsed, stretches: readonly Stretch[]): number {
  if (gapMs === null) return graceLeftMs;
  if (gapMs < 0) return graceLeftMs + MAX_ALLOWANCE_MS;
  const retryMs = gapMs + RETRY_SLACK_MS;
  const untilRetriedMs = Math.max(graceLeftMs, retryMs - sinceLastGap(stretches));
  return Math.min(untilRetriedMs, graceLeftMs + Math.min(retryMs, MAX_ALLOWANCE_MS));
}

/** A job has not succeeded within its grace after the slot that it owes. */
export function missedRun(
  agent: DeadlineRow,
  { stretches, now, defaults }: WatchedTime,
): Deadline | undefined {
  const slot = owedSlotOf(agent);
  if (slot === null) return undefined;
  const elapsed = elapsedSinceDue(stretches, slot, now);
  const waitMs = withAllowance(
    effectiveThresholds(agent, defaults).graceMs - elapsed.watchedMs,
    elapsed,
    stretches,
  );
  return {
    reason: 'missed_run',
    since: slot,
    ...elapsed,
    waitMs,
    detail: isNew(agent) ? 'It has never run.' : undefined,
  };
}
