import { untilConfirmed } from '../../detection/liveness.js';
import { HOUR } from '../../support/time.js';
import { elapsedSince, MAX_ALLOWANCE_MS } from '../../time/stretches.js';
import type { Thresholds, WatchedTime } from '../../time/watched-time.js';
import type { Holdable } from './hold.js';

export const LONGEST_FRESH_WINDOW_MS = MAX_ALLOWANCE_MS + HOUR;

/** The time that an agent gets to report after a silence ends or its parent returns. It is capped for slow agents. */
export function freshWindowOf({ timeoutMs, graceMs }: Holdable): Thresholds {
  return { timeoutMs: Math.min(timeoutMs, MAX_ALLOWANCE_MS), graceMs: Math.min(graceMs, HOUR) };
}

export function freshWindowLeft(episode: Holdable, { stretches }: WatchedTime, from: number): number {
  return untilConfirmed(elapsedSince(stretches, from), freshWindowOf(episode));
}
