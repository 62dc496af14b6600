import { InvalidArgumentError } from 'commander';
import { BYTE_UNITS } from '../support/format.js';
import { parseDuration } from '../support/time.js';

export function parseNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a number with no unit.');
}

export function parseSeconds(text: string): number {
  const seconds = parseDuration(text);
  if (seconds === undefined)
    throw new InvalidArgumentError('It must be a duration, such as 90s, 5m, 2h or 1d.');
  return seconds;
}

export function parseBytes(text: string): number {
  const [, number, unit] = /^(\d*\.?\d+) ?([a-z]*)$/i.exec(text) ?? [];
  const size = Object.entries(BYTE_UNITS).find(
    ([name]) => name.toLowerCase() === (unit || 'b').toLowerCase(),
  )?.[1];
  if (!number || !size) throw new InvalidArgumentError('It must be a size, such as 500kB, 64MB or 1GB.');
  return Math.round(Number(number) * size);
}

/** Commander gives false for an option's `--no-` form, and the API clears a field that is null. */
export function nullIfNegated<Value>(value: Value | false): Value | null {
  return value === false ? null : value;
}

export type Pairs = Record<string, string>;

/** Gathers a repeated `name=value` option. */
export function collectPair(text: string, earlier: Pairs = {}): Pairs {
  const [name = '', ...rest] = text.split('=');
  if (rest.length === 0) throw new InvalidArgumentError('It must look like name=value.');
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`"${name}" is given twice.`);
  return { ...earlier, [name]: rest.join('=') };
}
