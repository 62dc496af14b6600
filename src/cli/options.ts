import { type Command, InvalidArgumentError, Option } from 'commander';
import type { MonitoringFields, Schedule } from '#api';
import { parseDuration } from '../support/time.js';
import { unchecked } from '../support/unchecked.js';
import type { ApiClient } from './api-client.js';
import { type OutputOptions, show } from './output.js';

export interface ApiOptions extends OutputOptions {
  project: string;
}

/** Adds a subcommand that calls the API. */
export function apiCommand(parent: Command, usage: string, description: string, example: string): Command {
  return parent
    .command(usage)
    .description(description)
    .addOption(new Option('--project <id>', 'the project').env('STILLHERE_PROJECT').default('default'))
    .option('--json', 'print JSON')
    .addHelpText('after', `\nExample:\n  stillhere ${example}`);
}

/** The client is imported only when needed, so that `--help` and local commands start quickly. */
export async function connect({ project }: ApiOptions): Promise<ApiClient> {
  const { ApiClient } = await import('./api-client.js');
  return new ApiClient(process.env, project);
}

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

export type Pairs = Record<string, string>;

/** Gathers a repeated `name=value` option. */
export function collectPair(text: string, earlier: Pairs = {}): Pairs {
  const [name = '', ...rest] = text.split('=');
  if (rest.length === 0) throw new InvalidArgumentError('It must look like name=value.');
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`"${name}" is given twice.`);
  return { ...earlier, [name]: rest.join('=') };
}

export interface ScheduleOptions {
  cron?: string;
  timeZone?: string;
}

export function withSchedule(command: Command, meaning: string): Command {
  return command
    .option('--cron <fields>', `${meaning}, such as "30 2 * * *"`)
    .option('--time-zone <zone>', 'the zone of --cron (default: UTC, for a new schedule)');
}

/** A `--time-zone` without `--cron` is sent as it is, and the server refuses it. */
export function scheduleOf({ cron, timeZone }: ScheduleOptions): Schedule | undefined {
  return cron === undefined && timeZone === undefined ? undefined : unchecked({ cron, timeZone });
}

/** Adds `rm <name>` to the command for channels or pools. */
export function addRemoveCommand(
  parent: Command,
  noun: 'channel' | 'pool',
  description: string,
  example: string,
): void {
  apiCommand(parent, 'rm <name>', description, `${noun}s rm ${example}`).action(
    async (name: string, options: ApiOptions) => {
      const api = await connect(options);
      const { id } = await api.find(`/projects/{project}/${noun}s`, noun, name);
      await api.call('DELETE', `/projects/{project}/${noun}s/{id}`, { id });
      show(options, { id, removed: true }, `Removed ${name}.`);
    },
  );
}

export interface ThresholdOptions {
  ephemeral?: boolean;
  label?: Pairs;
  timeout?: number;
  grace?: number;
}

export function withThresholds(command: Command): Command {
  return command
    .option('--label <name=value>', 'a label; repeat it for several', collectPair)
    .option('--ephemeral', 'a goodbye removes the agent, and so does being down for long')
    .option('--timeout <duration>', "silence until it reads offline (default: the server's)", parseSeconds)
    .option('--grace <duration>', "further silence until it pages (default: the server's)", parseSeconds);
}

export function thresholdFields({ label, timeout, grace, ephemeral }: ThresholdOptions): MonitoringFields {
  return { labels: label, timeoutSeconds: timeout, graceSeconds: grace, ephemeral };
}
