import { Refusal } from '../errors.js';

/** One cron expression or calendar event. The two notations are read into this, and mean nothing beyond it. */
export interface Pattern {
  /** Seconds, minutes, hours, days, months, weekdays and years, in the plain notation that cron libraries share. */
  fields: string[];
  /** Whether a date must match both its day and its weekday. Otherwise either will do. */
  needsBothDays: boolean;
  /** If this is given, a date must also be one of these days from its month's end, where 1 is the last. */
  daysFromEnd?: number[];
  /**
   * What a change of clocks does. `elapsed` is due whenever the clock reads its time. The others are due only the first
   * time round if their time is repeated, and differ in whether a time that is skipped is made up for at the change.
   */
  atClockChange: 'elapsed' | 'made up' | 'skipped';
  /** The zone that its own text names. */
  timeZone?: string;
}

export interface Unit {
  name: string;
  min: number;
  max: number;
  /** In order from `min`. */
  words?: string[];
}

export const SECONDS: Unit = { name: 'second', min: 0, max: 59 };
export const MINUTES: Unit = { name: 'minute', min: 0, max: 59 };
export const HOURS: Unit = { name: 'hour', min: 0, max: 23 };
export const DAYS: Unit = { name: 'day of the month', min: 1, max: 31 };
export const MONTHS: Unit = {
  name: 'month',
  min: 1,
  max: 12,
  words: 'january february march april may june july august september october november december'.split(' '),
};
export const WEEKDAYS: Unit = {
  name: 'day of the week',
  min: 0,
  max: 6,
  words: 'sunday monday tuesday wednesday thursday friday saturday'.split(' '),
};

export function badSchedule(reason: string): Refusal {
  return new Refusal('invalid', reason);
}

/** Reads a number, a name or the first three letters of a name. */
export function valueOf(text: string, { name, min, max, words = [] }: Unit): number {
  const lower = text.toLowerCase();
  const named = words.findIndex((word) => lower === word || lower === word.slice(0, 3));
  if (named >= 0) return min + named;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw badSchedule(
    `has ${JSON.stringify(text)} as its ${name}, which must be from ${min} to ${max}${words[0] ? `, or a name such as ${words[0].slice(0, 3)}` : ''}`,
  );
}

export function valuesBetween(first: number, last: number, step = '1'): number[] {
  if (!/^0*[1-9]\d*$/.test(step))
    throw badSchedule(`has the step ${JSON.stringify(step)}, which must be a whole number from 1 up`);
  const size = Number(step);
  return Array.from({ length: Math.floor((last - first) / size) + 1 }, (_none, at) => first + at * size);
}

/** The shortest field that has these values. It has a step only where the step is true all the way round the clock. */
export function fieldOf(values: number[], { min, max }: Unit): string {
  const present = new Set(values);
  const sorted = [...present].toSorted((a, b) => a - b);
  const step = (max - min + 1) / sorted.length;
  if (step === 1) return '*';
  const isOfClock = min === 0 && sorted.length > 2;
  if (isOfClock && sorted.every((value, at) => value === at * step)) return `*/${step}`;
  return sorted
    .filter((value) => !present.has(value - 1))
    .flatMap<number | string>((first) => {
      let last = first;
      while (present.has(last + 1)) last++;
      return last - first > 1 ? `${first}-${last}` : valuesBetween(first, last);
    })
    .join(',');
}
