import { formatCount } from '../../../src/support/format.js';

export { formatCount, labelPairs } from '../../../src/support/format.js';

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
] as const;

/** The largest units only: `1 min 30 s`, `3 d 4 h`. */
export function formatSpan(seconds: number, parts = 2): string {
  const largest = UNITS.findIndex(([, size]) => seconds >= size);
  if (largest === -1) return `${Math.max(0, Number(seconds.toFixed(3)))} s`;
  return UNITS.map(([unit, size], at) => ({
    unit,
    amount: Math.floor((seconds % (UNITS[at - 1]?.[1] ?? Number.POSITIVE_INFINITY)) / size),
  }))
    .slice(largest, largest + parts)
    .filter(({ amount }) => amount > 0)
    .map(({ amount, unit }) => `${amount} ${unit}`)
    .join(' ');
}

export function formatMoment(time: string | number): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
}

export function plural(count: number, noun: string, nouns = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : nouns}`;
}

/** `botToken` and `dry_run` become `Bot token` and `Dry run`. */
export function humanize(name: string): string {
  const words = name.replace(/(?<=[a-z])(?=[A-Z])|_/g, ' ').toLowerCase();
  return words.replace(/\b(url|id|api|tls|smtp)\b|^./g, (found) => found.toUpperCase());
}

/** A person by their username alone. Keys and tokens keep the name that the audit log gives them. */
export function formatActor(actor: string): string {
  return actor.replace(/^user:/, '');
}

/** Without the noise of binary fractions: 0.07 is 7. */
export function toPercent(share: number): number {
  return Number((share * 100).toPrecision(12));
}
