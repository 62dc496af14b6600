import { matchesSelector } from '../../agents/labels.js';
import { fromJson } from '../../db/json.js';
import { nextSlot } from '../../support/schedule/slots.js';
import { formatTime } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { freshWindowLeft, freshWindowOf } from './fresh-window.js';
import type { Hold, Holdable } from './hold.js';
import type { SilenceRow } from './silences.js';
import { occurrenceAfter } from './silences.js';

const MAX_OCCURRENCES = 1000;

/** When an occurrence that has ended gives the trouble a fresh window: that end, and what is left of the window. */
function freshWindowAfter(
  trouble: Holdable,
  silence: SilenceRow,
  watched: WatchedTime,
): { end: number; leftMs: number } | undefined {
  const { now } = watched;
  // The fresh window is given once, or a silence that recurs within it would hold the outage for ever.
  const { timeoutMs, graceMs } = freshWindowOf(trouble);
  const longestMs = 2 * timeoutMs + graceMs;
  const first = occurrenceAfter(silence, Math.max(trouble.since, trouble.openedAt - longestMs));
  if (!first || first.end > now) return undefined;
  let coveredMs = 0;
  let last = first;
  for (
    let next = occurrenceAfter(silence, last.end), seen = 0;
    next && next.end <= now;
    next = occurrenceAfter(silence, last.end)
  ) {
    if (next.start - first.end - coveredMs > longestMs || ++seen > MAX_OCCURRENCES) return undefined;
    coveredMs += next.end - Math.max(next.start, last.end);
    last = next;
  }
  return { end: last.end, leftMs: freshWindowLeft(trouble, watched, first.end) + coveredMs };
}

/** A failure has nothing to wait for once it has been reported again, or if the job's next run is too far off. */
function mayRecover({ failedAt, schedule }: Holdable, from: number, until: number): boolean {
  if (failedAt === null) return true;
  return failedAt < from && (schedule === null || nextSlot(fromJson(schedule), from - 1) <= until);
}

/** What one silence does to the trouble, whatever its labels. */
export function underSilence(trouble: Holdable, silence: SilenceRow, watched: WatchedTime): Hold | undefined {
  const { reason, createdBy } = silence;
  const occurrence = occurrenceAfter(silence, watched.now);
  if (occurrence && occurrence.start <= watched.now) {
    const why = `It is silenced until ${formatTime(occurrence.end)} by ${createdBy}: ${reason}`;
    return { kind: 'silenced', why, waitMs: occurrence.end - watched.now, holders: [] };
  }
  const fresh = freshWindowAfter(trouble, silence, watched);
  if (!fresh || fresh.leftMs <= 0 || !mayRecover(trouble, fresh.end, watched.now + fresh.leftMs))
    return undefined;
  const why = `A silence ended at ${formatTime(fresh.end)}, and it has a fresh window to report.`;
  return { kind: 'silence_ended', why, waitMs: fresh.leftMs, holders: [] };
}

export function heldBySilence(
  trouble: Holdable,
  silences: SilenceRow[],
  watched: WatchedTime,
): Hold | undefined {
  const holds = silences
    .filter(({ selector }) => matchesSelector(trouble.labels, fromJson(selector)))
    .flatMap((silence) => underSilence(trouble, silence, watched) ?? []);
  return holds.find(({ kind }) => kind === 'silenced') ?? holds.toSorted((a, b) => b.waitMs - a.waitMs)[0];
}
