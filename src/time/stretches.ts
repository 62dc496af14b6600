import { MAX_LEAD_MS } from '../agents/heartbeats/group-commit.js';
import { MINUTE } from '../support/time.js';
import { MAX_ADVANCE_MS } from './steady-time.js';

/** A time when nobody watched. It ends before it starts if the clock stepped back. */
export interface Gap {
  startedAt: number;
  endedAt: number;
}

/** Watched time between two gaps. */
export interface Stretch {
  start: number;
  end: number;
  /** The latest `lastSeen` that counts as part of this stretch. One from the gap that follows it counts too. */
  latest: number;
  /** The watched time since its end. */
  watchedSince: number;
  /** The total of the gaps since its end; null for the current stretch. */
  gapMs: number | null;
}

/** The time since some instant, split into what was watched and what was not. */
export interface Elapsed {
  watchedMs: number;
  /** The total of the gaps in it; null if it had none. */
  gapMs: number | null;
}

/** The most extra time that an agent gets because a gap may have swallowed its heartbeat. */
export const MAX_ALLOWANCE_MS = 10 * MINUTE;

/** Cuts time at the gaps, which come newest first, as the stretches do. */
export function stretchesOf(gaps: readonly Gap[], until: number, now: number): Stretch[] {
  const stretches: Stretch[] = [];
  let next: Omit<Stretch, 'start'> = { end: until, latest: now + MAX_LEAD_MS, watchedSince: 0, gapMs: null };
  for (const { startedAt, endedAt } of gaps) {
    stretches.push({ ...next, start: endedAt });
    next = {
      end: startedAt,
      latest: Math.max(startedAt, endedAt) + MAX_ADVANCE_MS + MAX_LEAD_MS,
      watchedSince: next.watchedSince + next.end - endedAt,
      gapMs: (next.gapMs ?? 0) + endedAt - startedAt,
    };
    if (endedAt < startedAt) {
      // A heartbeat stored after the clock stepped back, but before the watch noticed, has a time from before the
      // gap's end. It would look as old as the step is long, so such times count as part of the gap.
      const start = endedAt - MAX_ADVANCE_MS - Math.min(startedAt - endedAt, MAX_ALLOWANCE_MS);
      stretches.push({ ...next, start, end: start, latest: endedAt });
    }
  }
  return [...stretches, { ...next, start: 0 }];
}

function stretchAt(stretches: readonly Stretch[], time: number): Stretch | undefined {
  return stretches.find(({ start, latest }) => start <= time && time <= latest);
}

/** The watched time from that instant until the first gap after it; infinite if there has been none. */
export function untilFirstGap(stretches: readonly Stretch[], time: number): number {
  const stretch = stretchAt(stretches, time);
  return stretch && stretch.gapMs !== null ? Math.max(0, stretch.end - time) : Infinity;
}

/** The watched time since the latest gap. */
export function sinceLastGap(stretches: readonly Stretch[]): number {
  return stretches[1]?.watchedSince ?? Infinity;
}

/** The same as `elapsedSince`, for an instant that may still be to come. */
export function elapsedSinceDue(stretches: readonly Stretch[], time: number, now: number): Elapsed {
  return time > now ? { watchedMs: now - time, gapMs: null } : elapsedSince(stretches, time);
}

/**
 * The watched time since `lastSeen`. After a step back, one time can lie in two stretches; the
 * newer is taken, which may delay a page but never causes one. A time in no stretch came from a
 * clock that ran ahead while nobody watched, so it counts from the end of the newest gap.
 */
export function elapsedSince(stretches: readonly Stretch[], lastSeen: number): Elapsed {
  const stretch = stretchAt(stretches, lastSeen);
  if (!stretch) return { watchedMs: stretches[1]?.watchedSince ?? 0, gapMs: stretches[1]?.gapMs ?? null };
  const { end, watchedSince, gapMs } = stretch;
  // In the current stretch this is negative if the heartbeat came after the watch last advanced.
  return { watchedMs: gapMs === null ? end - lastSeen : watchedSince + Math.max(0, end - lastSeen), gapMs };
}
