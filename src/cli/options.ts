import { type Command, InvalidArgumentError, Option } from 'commander';
import type { ApiClient } from './api-client.js';
import type { OutputOptions } from './output.js';

export interface ApiOptions extends OutputOptions {
  project: string;
}

/** A subcommand that calls the API. */
export function apiCommand(parent: Command, usage: string, description: string, example: string): Command {
  return parent
    .command(usage)
    .description(description)
    .addOption(new Option('--project <id>', 'the project').env('STILLHERE_PROJECT').default('default'))
    .option('--json', 'print JSON')
    .addHelpText('after', `\nExample:\n  stillhere ${example}`);
}

/** Loaded on use, as is everything heavy, so that `--help` and other commands start quickly. */
export async function connect({ project }: Partial<ApiOptions>): Promise<ApiClient> {
  const { ApiClient } = await import('./api-client.js');
  return new ApiClient(process.env, project);
}

export function parseNumber(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a number with no unit.');
}

export type Pairs = Record<string, string>;

/** Gathers a repeated `name=value` option. */
export function collectPair(text: string, earlier: Pairs = {}): Pairs {
  const [name = '', ...rest] = text.split('=');
  if (rest.length === 0) throw new InvalidArgumentError('It must look like name=value.');
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`"${name}" is given twice.`);
  return { ...earlier, [name]: rest.join('=') };
}

export interface ThresholdOptions {
  label?: Pairs;
  timeout?: number;
  grace?: number;
}

export function withThresholds(command: Command): Command {
  return command
    .option('--label <name=value>', 'a label; repeat it for several', collectPair)
    .option('--timeout <seconds>', "silence until it reads offline (default: the server's)", parseNumber)
    .option('--grace <seconds>', "further silence until it pages (default: the server's)", parseNumber);
}

export function thresholdFields({ label, timeout, grace }: ThresholdOptions): object {
  return { labels: label, timeoutSeconds: timeout, graceSeconds: grace };
}
