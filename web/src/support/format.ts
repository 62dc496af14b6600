import { formatCount } from '../../../src/support/format.js';
import { formatDuration, SECOND } from '../../../src/support/time.js';

export { formatCount, labelPairs } from '../../../src/support/format.js';

/** The API gives seconds. Less than one stays in seconds, so that a counter starts at `0 s`. */
export function formatSeconds(seconds: number, units?: number): string {
  return seconds < 1
    ? `${Math.max(0, Number(seconds.toFixed(3)))} s`
    : formatDuration(seconds * SECOND, units);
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

/** Shows a user as the bare username. Keys and tokens keep the name that the audit log gives them. */
export function formatActor(actor: string): string {
  return actor.replace(/^user:/, '');
}

/** Rounds off floating-point error, so that 0.07 gives 7 rather than 7.000000000000001. */
export function toPercent(share: number): number {
  return Number((share * 100).toPrecision(12));
}
