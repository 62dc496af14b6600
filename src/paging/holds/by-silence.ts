import { matchesSelector } from '../../agents/labels.js';
import { fromJson } from '../../db/json.js';
import type { Holdable } from '../../detection/services.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { freshWindowLeft, freshWindowOf } from './fresh-window.js';
import type { SilenceRow } from './silences.js';
import { occurrenceAfter } from './silences.js';

const MAX_OCCURRENCES = 1000;

/** How much longer the silence holds the episode; 0 or less if it does not. */
export function heldBySilence(episode: Holdable, silence: SilenceRow, watched: WatchedTime): number {
  const { now } = watched;
  if (
    silence.project !== episode.project ||
    !matchesSelector(fromJson(episode.labels), fromJson(silence.selector))
  )
    return 0;
  if ((occurrenceAfter(silence, now)?.start ?? Infinity) <= now) return Infinity;
  // The fresh window is given once, or a silence that recurs within it would hold the outage for ever.
  const { timeoutMs, graceMs } = freshWindowOf(episode);
  const first = occurrenceAfter(
    silence,
    Math.max(episode.since, (episode.openedAt ?? now) - 2 * timeoutMs - graceMs),
  );
  if (!first || first.end > now) return 0;
  const leftMs = freshWindowLeft(episode, watched, first.end);
  let coveredMs = 0;
  let last = first;
  for (
    let next = occurrenceAfter(silence, last.end), seen = 0;
    next && next.end <= now;
    next = occurrenceAfter(silence, last.end)
  ) {
    if (next.start - first.end - coveredMs > 2 * timeoutMs + graceMs || ++seen > MAX_OCCURRENCES) return 0;
    coveredMs += next.end - Math.max(next.start, last.end);
    last = next;
  }
  return leftMs + coveredMs;
}
