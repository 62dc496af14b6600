import type { Signal } from '../../detection/jobs/signals.js';
import { quoted } from './address.js';

export type Suffix = Pick<Signal, 'kind' | 'exitCode'> | 'goodbye';

/** Beside the documented ones are the words that people guess, because an ignored `/failed` would be a success. */
const WORDS: [RegExp, Suffix][] = [
  [/^(fail|failed|failure|error|err|down|fatal)$/i, { kind: 'failure' }],
  [/^(start|started|begin|run)$/i, { kind: 'start' }],
  [/^(success|ok|up|finish|finished|complete|done)$/i, { kind: 'success' }],
  [/^log$/i, { kind: 'log' }],
  [/^goodbye$/i, 'goodbye'],
  // PowerShell's `$?`.
  [/^true$/i, { kind: 'success' }],
  [/^false$/i, { kind: 'failure' }],
];

/** Windows has exit codes of 32 bits, which programs print with a sign, without one or in hexadecimal. */
const EXIT_CODE = /^([-+]?\d+|0x[\da-f]+)$/i;

export function suffixOf(segment: string): Suffix | undefined {
  if (!EXIT_CODE.test(segment)) return WORDS.find(([word]) => word.test(segment))?.[1];
  const exitCode = Number(segment) || 0;
  if (exitCode === 0) return { kind: 'success', exitCode };
  return { kind: 'failure', exitCode: Number.isSafeInteger(exitCode) ? exitCode : undefined };
}

function isFailure(suffix: Suffix | undefined): boolean {
  return typeof suffix === 'object' && suffix.kind === 'failure';
}

/** Separates a signal from what a slip has joined to it, as in `fail&x=1`, `%2Ffail` or `fail.` */
function piecesOf(segment: string): string[] {
  const pieces = segment
    .replace(/[.,;:"']{1,3}$/, '')
    .split(/[&#/\\]/)
    .filter(Boolean);
  return pieces.some(suffixOf) ? pieces : [segment];
}

/** Of several signals, a failure counts, or else the last. Every other segment is named. */
export function signalIn(given: string[]): { suffix: Suffix | undefined; ignored: string[] } {
  const segments = given.flatMap(piecesOf);
  const suffixes = segments.map(suffixOf);
  const at = suffixes.some(isFailure) ? suffixes.findLastIndex(isFailure) : suffixes.findLastIndex(Boolean);
  return {
    suffix: suffixes[at],
    ignored: segments
      .toSpliced(at, at === -1 ? 0 : 1)
      .map((segment) => `${quoted(segment, 'a part')} in the path`),
  };
}
