export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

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

const SECONDS_IN: Record<string, number> = {
  ms: 0.001,
  s: 1,
  m: 60,
  min: 60,
  h: 3600,
  d: 86_400,
  w: 604_800,
};

/** Reads `90`, `90s`, `5m` or `1h 30m` as seconds, in any letter case. */
export function parseDuration(text: string): number | undefined {
  const given = text.trim().toLowerCase();
  if (/^\d+(\.\d+)?$/.test(given)) return Number(given);
  const parts = [...given.matchAll(/(\d+(?:\.\d+)?) ?(ms|min|[smhdw]) ?/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== given) return undefined;
  return toSeconds(
    toMs(parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS_IN[unit] ?? 0), 0)),
  );
}

/** A time for people, such as `2030-01-01 03:12:00 UTC`. */
export function formatTime(time: number): string {
  return `${toIso(time).slice(0, 19).replace('T', ' ')} UTC`;
}
