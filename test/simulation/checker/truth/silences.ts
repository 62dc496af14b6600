import type { History } from './history.js';
import { alwaysMatched, everMatched, type Labels, type Subject } from './subject.js';

const MINUTE_MS = 60_000;

/** Its start and end are readings of the database's clock. */
export interface Silence {
  selector: Labels;
  start: number;
  end: number;
  /** It is in force only for this long at the start of each minute. */
  eachMinuteMs?: number;
  /** True times. A silence has surely been in force from the first to the second, and is not seen to be later. */
  seen?: { from: number; to: number };
  /** The last true time when it may have been in force. */
  lastAt?: number;
}

/** When each silence was in force. */
export class Silences {
  readonly all: Silence[] = [];
  readonly #history: History;

  constructor(history: History) {
    this.#history = history;
  }

  sample() {
    const { context, now, steps } = this.#history;
    const { time } = context.clock;
    for (const silence of this.all) {
      const { start, end, eachMinuteMs = MINUTE_MS, seen, lastAt = -Infinity } = silence;
      const isInForce = start <= time && time < end && time % MINUTE_MS < eachMinuteMs;
      if (isInForce) silence.seen = { from: seen && now - seen.to < 1000 ? seen.from : now, to: now };
      // A step can carry the clock right across a silence, which still earns a fresh window.
      silence.lastAt = isInForce ? now : Math.max(lastAt, steps.at(-1)?.at ?? -Infinity);
    }
  }

  /** Whether a silence may have matched the subject at some time since then. */
  mayCover(subject: Subject, from: number) {
    return this.all.some(
      ({ selector, lastAt = -Infinity }) =>
        lastAt > -Infinity && lastAt >= from - 300 && everMatched(subject, selector, from),
    );
  }

  /** Whether one silence has matched it all the time since then, or until at most `afterMs` ago. */
  cover(subject: Subject, from: number, afterMs = 0) {
    const { now, steps } = this.#history;
    if (steps.length > 0) return false;
    return this.all.some(
      ({ selector, seen }) =>
        seen &&
        seen.from < from &&
        from <= seen.to &&
        seen.to + afterMs >= now &&
        alwaysMatched(subject, selector, from),
    );
  }
}
