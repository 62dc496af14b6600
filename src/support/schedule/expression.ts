import { Cron } from 'croner';
import { LRUCache } from 'lru-cache';
import { DAY } from '../time.js';
import { readCalendar } from './calendar.js';
import { isCron, readCron } from './cron.js';
import type { Pattern } from './pattern.js';

export interface Matcher extends Pattern {
  /** The first reading of a wall clock that matches, as if it were in UTC; infinite if there is none. */
  nextReading(after: number): number;
}

function daysToEnd(reading: number): number {
  const date = new Date(reading);
  return Math.ceil((Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1) - reading) / DAY);
}

/** Croner only matches readings of a wall clock. `slots.ts` decides what a change of clocks means. */
function matcherOf(text: string): Matcher {
  const pattern = isCron(text) ? readCron(text) : readCalendar(text);
  const { fields, needsBothDays, daysFromEnd } = pattern;
  const cron = new Cron(fields.join(' '), { utcOffset: 0, domAndDow: needsBothDays });
  const next = (after: number): number => cron.nextRun(new Date(after))?.getTime() ?? Infinity;
  return {
    ...pattern,
    nextReading(after) {
      let reading = next(after);
      if (!daysFromEnd) return reading;
      while (reading < Infinity && !daysFromEnd.includes(daysToEnd(reading)))
        reading = next((Math.floor(reading / DAY) + 1) * DAY - 1);
      return reading;
    },
  };
}

const matchers = new LRUCache<string, Matcher>({ max: 1000, memoMethod: matcherOf });

const SEPARATOR = '; ';

/** Puts an expression on one line, with single spaces. */
export function tidy(expression: string): string {
  // In a crontab the zone is on a line of its own.
  return expression
    .replace(/^(\s*\w*TZ=\S+)\s+/, '$1 ')
    .split(/[;\n]/)
    .map((part) => part.trim().replaceAll(/\s+/g, ' '))
    .filter(Boolean)
    .join(SEPARATOR);
}

/** An expression is due whenever one of its parts is. This throws what is wrong with it. */
export function matchersOf(expression: string): Matcher[] {
  return tidy(expression)
    .split(SEPARATOR)
    .map((part) => matchers.memo(part));
}
