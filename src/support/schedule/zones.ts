import { LRUCache } from 'lru-cache';
import { HOUR, MINUTE } from '../time.js';

const formats = new LRUCache<string, Intl.DateTimeFormat>({
  max: 1000,
  memoMethod: (timeZone) => new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' }),
});

export function offsetAt(timeZone: string, time: number): number {
  if (timeZone === 'UTC') return 0;
  const format = formats.memo(timeZone);
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(time)) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

export function isKnownZone(zone: string): boolean {
  try {
    return Number.isFinite(offsetAt(zone, 0));
  } catch {
    return false;
  }
}

/** The three-letter names in the time zone database that mean what people take them to mean. */
const PLAIN_ABBREVIATIONS = new Set('UTC UCT GMT CET MET EET WET HST PRC ROC ROK'.split(' '));

const LIKELY_ZONES: [RegExp, string][] = [
  [/^BST$/, 'Europe/London'],
  [/^(CEST|MESZ|MEZ)$/, 'Europe/Berlin'],
  [/^EEST$/, 'Europe/Athens'],
  [/^MSK$/, 'Europe/Moscow'],
  [/^E[SD]?T$/, 'America/New_York'],
  [/^C[SD]?T$/, 'America/Chicago or Asia/Shanghai'],
  [/^M[SD]?T$/, 'America/Denver or America/Phoenix'],
  [/^P[SD]?T$/, 'America/Los_Angeles'],
  [/^A[SD]T$/, 'America/Halifax or Asia/Riyadh'],
  [/^IST$/, 'Asia/Kolkata, Europe/Dublin or Asia/Jerusalem'],
  [/^JST$/, 'Asia/Tokyo'],
  [/^AE[SD]?T$/, 'Australia/Sydney'],
  [/^NZ[SD]T$/, 'Pacific/Auckland'],
];

/** Why a schedule cannot have this zone. Node knows some abbreviations, but reads `BST` as Bangladesh. */
export function zoneFault(zone: string): string | undefined {
  const upper = zone.toUpperCase();
  const likely = LIKELY_ZONES.find(([abbreviation]) => abbreviation.test(upper))?.[1];
  if (likely || (/^[A-Z]{3}$/.test(upper) && !PLAIN_ABBREVIATIONS.has(upper)))
    return `must name a place, since an abbreviation such as ${upper} can mean several zones or only part of the year; write ${likely ?? 'one such as Europe/Berlin'}`;
  return isKnownZone(zone) ? undefined : 'must be a time zone, such as Europe/Berlin or UTC';
}
