import { pluck } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { heldBySilence } from './by-silence.js';
import type { Hold, Holdable } from './hold.js';
import type { Holds } from './holds.js';

const MAX_SILENCES_IN_A_ROW = 20;

/** What the watch will have seen after this much more time, if there is no gap. */
function later(watched: WatchedTime, ms: number): WatchedTime {
  const stretches = watched.stretches.map((stretch) =>
    stretch.gapMs === null
      ? { ...stretch, end: stretch.end + ms, latest: stretch.latest + ms }
      : { ...stretch, watchedSince: stretch.watchedSince + ms },
  );
  return { ...watched, now: watched.now + ms, steady: watched.steady + ms, stretches };
}

export interface Forecast {
  /** The time until it pages; infinite if it will not, as things stand. */
  waitMs: number;
  /** The first thing that holds it, or will. */
  hold: Hold | undefined;
}

/** When a trouble that is confirmed after `waitMs` will page, if its parent, its pools and the silences stay as they are. */
export function forecast(trouble: Holdable, waitMs: number, holds: Holds, watched: WatchedTime): Forecast {
  const silenceAfter = (ms: number): Hold | undefined =>
    heldBySilence(trouble, holds.settingsOf(trouble.project).silences, later(watched, ms));
  // A parent that is merely between two heartbeats looks quiet to a child that is not overdue yet.
  const standIns = holds.standInsFor(trouble).filter(({ kind }) => kind !== 'parent_quiet' || waitMs <= 0);
  const confirmedMs = Math.max(0, waitMs);
  const hold = silenceAfter(confirmedMs) ?? standIns[0];
  if (standIns.some(({ kind }) => kind !== 'parent_back')) return { waitMs: Infinity, hold };
  if (!hold) return { waitMs, hold };
  let pagesInMs = Math.max(confirmedMs, ...pluck(standIns, 'waitMs'));
  for (let seen = 0; seen < MAX_SILENCES_IN_A_ROW; seen++) {
    const silence = silenceAfter(pagesInMs);
    if (!silence) return { waitMs: pagesInMs, hold };
    pagesInMs += silence.waitMs;
  }
  return { waitMs: Infinity, hold };
}
