export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
/** No date is as late as this, and both databases can store it. */
export const NEVER = Number.MAX_SAFE_INTEGER;

export function toIso(ms: number): string;
export function toIso(ms: number | null): string | null;
export function toIso(ms: number | null): string | null {
  return ms === null ? null : new Date(ms).toISOString();
}

export function toSeconds(ms: number): number;
export function toSeconds(ms: number | null): number | null;
export function toSeconds(ms: number | null): number | null {
  return ms === null ? null : ms / SECOND;
}

export function toMs(seconds: number): number;
export function toMs(seconds: number | null | undefined): number | null;
export function toMs(seconds: number | null | undefined): number | null {
  return seconds === null || seconds === undefined ? null : Math.round(seconds * SECOND);
}

/** The wait after the given number of failures in a row: 1 s, doubling up to 30 s. */
export function backoffMs(failures: number): number {
  return Math.min(30 * SECOND, SECOND * 2 ** (failures - 1));
}

const UNITS: [string, number][] = [
  ['d', DAY],
  ['h', HOUR],
  ['min', MINUTE],
  ['s', SECOND],
];

/** Gives only the largest units, by default two, such as `3 h 12 min`. */
export function formatDuration(ms: number, units = 2): string {
  const first = UNITS.findIndex(([, size]) => ms >= size);
  if (first === -1) return `${Math.max(0, Math.round(ms))} ms`;
  let rest = ms;
  return UNITS.slice(first, first + units)
    .flatMap(([unit, size]) => {
      const count = Math.floor(rest / size);
      rest -= count * size;
      return count > 0 ? [`${count} ${unit}`] : [];
    })
    .join(' ');
}

/** A time for people, such as `2030-01-01 03:12:00 UTC`. */
export function formatTime(time: number): string {
  return `${toIso(time).slice(0, 19).replace('T', ' ')} UTC`;
}

/** A time as the clocks of that zone show it, such as `Tue 2030-01-01 04:12 +01:00`. */
export function formatInZone(time: string, timeZone: string): string {
  const format = new Intl.DateTimeFormat('en-US', {
    timeZone,
    weekday: 'short',
    year: 'numeric',
    month: '2-digit',
    day: '2-digit',
    hour: '2-digit',
    minute: '2-digit',
    second: '2-digit',
    hourCycle: 'h23',
    timeZoneName: 'longOffset',
  });
  const { weekday, year, month, day, hour, minute, second, timeZoneName } = Object.fromEntries(
    format.formatToParts(new Date(time)).map(({ type, value }) => [type, value]),
  );
  const clock = `${hour}:${minute}${second === '00' ? '' : `:${second}`}`;
  return `${weekday} ${year}-${month}-${day} ${clock} ${timeZoneName?.slice('GMT'.length) || '+00:00'}`;
}
