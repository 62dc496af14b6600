import { Cron } from 'croner';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { line } from './fields.js';
import { DAY, HOUR, MINUTE, SECOND } from './time.js';

const MAX_CACHED = 1000;

/** If a day field starts with `*`, a date must match both day fields, as in Debian's cron. Otherwise either will do. */
const DAY_STARTS_WITH_STAR = /^(\S+\s+){2}((\S+\s+){2})?\*/;

const patterns = new LRUCache<string, Cron>({
  max: MAX_CACHED,
  memoMethod: (cron) =>
    new Cron(cron, { utcOffset: 0, mode: '5-part', domAndDow: DAY_STARTS_WITH_STAR.test(cron) }),
});
const formats = new LRUCache<string, Intl.DateTimeFormat>({
  max: MAX_CACHED,
  memoMethod: (timeZone) => new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' }),
});

/** Croner only matches readings of a wall clock. What a change of clocks means is decided here. */
function nextReading(cron: string, after: number): number {
  return patterns.memo(cron).nextRun(new Date(after))?.getTime() ?? Infinity;
}

function offsetAt(timeZone: string, time: number): number {
  if (timeZone === 'UTC') return 0;
  const format = formats.memo(timeZone);
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(time)) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

function works(attempt: () => boolean): boolean {
  try {
    return attempt();
  } catch {
    return false;
  }
}

function isKnownZone(zone: string): boolean {
  return works(() => Number.isFinite(offsetAt(zone, 0)));
}

/** False for a stored schedule whose time zone this version of Node does not know. */
export function isReadable(schedule: { timeZone: string }): boolean {
  return isKnownZone(schedule.timeZone);
}

export const Schedule = z.strictObject({
  cron: line(200)
    .trim()
    .refine(
      (cron) => !cron.includes(':') && works(() => nextReading(cron, 0) < Infinity),
      'must be five cron fields that match some date, such as "30 2 * * *"',
    ),
  timeZone: line(100).refine(isKnownZone, 'must be a time zone, such as Europe/Berlin').default('UTC'),
});
export type Schedule = z.output<typeof Schedule>;

/** For answers, which need no checking. */
export const ShownSchedule = z.object({ cron: z.string(), timeZone: z.string() });

/** The instants at which a reading of the wall clock is due: none, one or, when clocks go back, two. */
function instantsOf({ cron, timeZone }: Schedule, reading: number): number[] {
  const [before, after] = [offsetAt(timeZone, reading - DAY), offsetAt(timeZone, reading + DAY)];
  if (before === after) return [reading - before];
  const instants = [reading - before, reading - after].filter(
    (time) => time + offsetAt(timeZone, time) === reading,
  );
  const followsElapsedTime = cron === '@hourly' || /^(\S+\s+)?\*/.test(cron);
  if (followsElapsedTime) return instants;
  if (instants.length > 0) return instants.slice(0, 1);
  let change = reading - after;
  while (offsetAt(timeZone, change) === before) change += MINUTE;
  return [change];
}

/**
 * The first slot after the given time. As in Debian's cron, a pattern whose minute or hour starts
 * with `*` follows elapsed time through a change of clocks. Any other is due once: at the change
 * if its time is skipped, and the first time round if its time is repeated.
 */
export function nextSlot(schedule: Schedule, after: number): number {
  const offsets = [after - 3 * HOUR, after + 3 * HOUR].map((time) => offsetAt(schedule.timeZone, time));
  const spread = Math.max(...offsets) - Math.min(...offsets);
  let best = Infinity;
  let stopAt = Infinity;
  for (let reading = after + Math.min(...offsets); ; ) {
    reading = nextReading(schedule.cron, reading);
    if (reading >= stopAt) return best;
    best = Math.min(best, ...instantsOf(schedule, reading).filter((time) => time > after));
    // Near a change a later reading can be due sooner, but only one within the size of the change.
    if (best < Infinity && spread === 0) return best;
    if (best < Infinity) stopAt = Math.min(stopAt, reading + spread + SECOND);
  }
}

export function nextSlots(schedule: Schedule, after: number, count: number): number[] {
  const slots: number[] = [];
  for (
    let slot = nextSlot(schedule, after);
    slots.length < count && slot < Infinity;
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
