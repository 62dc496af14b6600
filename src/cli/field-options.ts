import type { Command } from 'commander';
import type { Agent, MonitoringFields, Schedule } from '#api';
import { unchecked } from '../support/unchecked.js';
import { collectPair, type Pairs, parseSeconds } from './options.js';

export interface ScheduleOptions {
  cron?: string;
  timeZone?: string;
}

export function withSchedule(command: Command, meaning: string): Command {
  return command
    .option('--cron <schedule>', `${meaning}, such as "30 2 * * *" or "Mon..Fri 02:30"`)
    .option('--time-zone <zone>', 'the zone of --cron (default: UTC, for a new schedule)');
}

/** A `--time-zone` without `--cron` is sent as it is, and the server refuses it. */
export function scheduleOf({ cron, timeZone }: ScheduleOptions): Schedule | undefined {
  return cron === undefined && timeZone === undefined ? undefined : unchecked({ cron, timeZone });
}

export function describeSchedule({
  schedule,
  scheduleInWords,
}: Pick<Agent, 'schedule' | 'scheduleInWords'>): string | null {
  return schedule && `${schedule.cron} ${schedule.timeZone}${scheduleInWords ? ` (${scheduleInWords})` : ''}`;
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
