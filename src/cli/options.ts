import { type Command, InvalidArgumentError } from 'commander';
import { readDuration } from '../support/durations.js';
import { BYTE_UNITS } from '../support/format.js';

export function parseNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a number with no unit.');
}

export function parseSeconds(text: string): number {
  const duration = readDuration(text);
  if ('fault' in duration) throw new InvalidArgumentError(`It ${duration.fault}.`);
  return duration.seconds;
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

/** Gathers a repeated option. */
export function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** Commander keeps the last value of an option that is given twice, and says nothing. This covers subcommands too. */
export function refuseRepeats(command: Command): void {
  const given = new Map<string, string | undefined>();
  for (const option of command.options) {
    if (option.parseArg === collect || option.parseArg === collectPair) continue;
    command.on(`option:${option.name()}`, (value?: string) => {
      // An option and its `--no-` form have one attribute.
      const [attribute, spelling] = [option.attributeName(), `${option.long} ${value}`];
      if (given.has(attribute) && given.get(attribute) !== spelling)
        command.error(
          `error: option '${option.long?.replace('--no-', '--')}' is given twice, with different values. Give it once.`,
        );
      given.set(attribute, spelling);
    });
  }
  for (const subcommand of command.commands) refuseRepeats(subcommand);
}
