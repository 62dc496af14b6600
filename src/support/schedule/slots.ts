import { DAY, HOUR, MINUTE, NEVER, SECOND } from '../time.js';
import { type Matcher, matchersOf } from './expression.js';
import type { Schedule } from './schedule.js';
import { offsetAt } from './zones.js';

/** A time that is skipped this many years in a row always will be. */
const MAX_SKIPS = 30;

/** The instant at which the clock jumps over a reading. */
function jumpOver(timeZone: string, reading: number): number {
  const before = offsetAt(timeZone, reading - DAY);
  let jump = Math.floor((reading - offsetAt(timeZone, reading + DAY)) / MINUTE) * MINUTE;
  while (offsetAt(timeZone, jump) === before) jump += MINUTE;
  return jump;
}

/** The instants at which a reading of the wall clock is due: none, one or, when clocks go back, two. */
function instantsOf({ atClockChange }: Matcher, timeZone: string, reading: number): number[] {
  const [before, after] = [offsetAt(timeZone, reading - DAY), offsetAt(timeZone, reading + DAY)];
  if (before === after) return [reading - before];
  const instants = [reading - before, reading - after].filter(
    (time) => time + offsetAt(timeZone, time) === reading,
  );
  if (atClockChange === 'elapsed') return instants;
  return instants.length > 0 || atClockChange === 'skipped'
    ? instants.slice(0, 1)
    : [jumpOver(timeZone, reading)];
}

function nextMatch(matcher: Matcher, timeZone: string, after: number): number {
  // Only a pattern that follows elapsed time can be due at a reading that the clock has already passed.
  const near = matcher.atClockChange === 'elapsed' ? [after - 3 * HOUR, after + 3 * HOUR] : [after];
  const offsets = near.map((time) => offsetAt(timeZone, time));
  const spread = Math.max(...offsets) - Math.min(...offsets);
  let best = Infinity;
  let stopAt = Infinity;
  for (let reading = after + Math.min(...offsets), skips = 0; skips < MAX_SKIPS;) {
    reading = matcher.nextReading(reading);
    if (reading >= stopAt) return best;
    const instants = instantsOf(matcher, timeZone, reading);
    if (instants.length === 0) {
      const jump = jumpOver(timeZone, reading);
      reading = jump + offsetAt(timeZone, jump) - SECOND;
      skips++;
    }
    best = Math.min(best, ...instants.filter((time) => time > after));
    // Near a change a later reading can be due sooner, but only one within the size of the change.
    if (best < Infinity && spread === 0) return best;
    if (best < Infinity) stopAt = Math.min(stopAt, reading + spread + SECOND);
  }
  return best;
}

/** A forecast can ask about any time, and no schedule goes beyond this one. */
const LATEST = Date.UTC(9999, 0);

/** The first slot after the given time, or `NEVER`. */
export function nextSlot({ cron, timeZone }: Schedule, after: number): number {
  if (after >= LATEST) return NEVER;
  return Math.min(
    NEVER,
    ...matchersOf(cron).map((each) => nextMatch(each, each.timeZone ?? timeZone, after)),
  );
}

export function nextSlots(schedule: Schedule, after: number, count: number): number[] {
  const slots: number[] = [];
  for (
    let slot = nextSlot(schedule, after);
    slots.length < count && slot < NEVER;
    slot = nextSlot(schedule, slot)
  )
    slots.push(slot);
  return slots;
}

/** A job's host may run a little ahead, so a success this soon before a slot counts for that slot. */
const MAX_EARLY_MS = MINUTE;

/** The slot that must be met next, given the last success. */
export function slotOwedAfter(schedule: Schedule, lastSuccess: number): number {
  const next = nextSlot(schedule, lastSuccess);
  const earlyMs = next - lastSuccess;
  // A success that is nearer to the previous slot was late for that one, and not early for the next.
  const isEarly = earlyMs <= MAX_EARLY_MS && nextSlot(schedule, lastSuccess - earlyMs) === next;
  return isEarly ? nextSlot(schedule, next) : next;
}
