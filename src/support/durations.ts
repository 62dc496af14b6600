import { DAY, HOUR, MINUTE, SECOND, toSeconds } from './time.js';

const UNITS: [RegExp, number][] = [
  [/^(ms|msecs?|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, SECOND],
  [/^(m|mins?|minutes?)$/i, MINUTE],
  [/^(h|hrs?|hours?)$/i, HOUR],
  [/^(d|days?)$/i, DAY],
  [/^(w|wks?|weeks?)$/i, 7 * DAY],
];

const MAX_LENGTH = 100;

const NUMBER = String.raw`\d+(?:\.\d+)?|\.\d+`;
const SECONDS = new RegExp(`^(?:${NUMBER})$`);
const PART = new RegExp(String.raw`(${NUMBER})\s*([a-z]+)(?:,?\s+and\s+|,?\s*)`, 'giy');

/** Reads `90`, `90s`, `1h 30m` or `2 days` as seconds, or says what is wrong with it. */
export function readDuration(text: string): { seconds: number } | { fault: string } {
  const given = text.trim();
  if (SECONDS.test(given)) return { seconds: Number(given) };
  const unreadable = { fault: 'must be a duration, such as 90s, 5m, 1h 30m or 2 days' };
  const parts = given.length > MAX_LENGTH ? [] : [...given.matchAll(PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== given) return unreadable;
  let ms = 0;
  for (const [, count, unit = ''] of parts) {
    // After hours, as in `1H30M`, it can only be minutes.
    if (unit === 'M' && !/\d\s*h.*\d\s*M/i.test(given))
      return { fault: 'has an M, which could be minutes or months; write m for minutes, or give days' };
    if (/^(mo|months?|y|yrs?|years?)$/i.test(unit))
      return { fault: 'must be in days rather than months or years, whose lengths vary, such as 31d' };
    const size = UNITS.find(([name]) => name.test(unit))?.[1];
    if (size === undefined) return unreadable;
    ms += Number(count) * size;
  }
  return { seconds: toSeconds(Math.round(ms)) };
}
