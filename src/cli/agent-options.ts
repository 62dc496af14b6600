import { type Command, Option } from 'commander';
import type { Agent, AgentChanges } from '#api';
import { Refusal } from '../support/errors.js';
import {
  scheduleOf,
  type ThresholdOptions,
  thresholdFields,
  withSchedule,
  withThresholds,
} from './field-options.js';
import { collect, nullIfNegated, parseSeconds } from './options.js';

/** Commander gives false for an option's `--no-` form. */
export interface AgentOptions extends Omit<ThresholdOptions, 'timeout'> {
  name?: string;
  type?: string;
  timeout?: number | false;
  cron?: string | false;
  timeZone?: string;
  minRun?: number | false;
  maxRun?: number | false;
  failureKeyword?: string[];
  successKeyword?: string[];
  startKeyword?: string[];
  withoutKeyword?: NonNullable<Agent['keywords']>['otherwise'];
  keywords?: boolean;
  firstContact?: number;
  waitForFirstRun?: boolean;
  stable?: number;
  parent?: string | false;
  postOnly?: boolean;
  enrolmentKey?: string;
}

export function withAgentOptions(command: Command): Command {
  return withSchedule(withThresholds(command), 'make it a job that is due at these times')
    .option('--name <name>', 'the name that alerts use (default: the id)')
    .option('--type <type>', 'what kind of agent it is')
    .option('--min-run <duration>', 'a success that comes sooner after its start is a failure', parseSeconds)
    .option(
      '--max-run <duration>',
      'how long a run may take (default: its own grace, or else an hour)',
      parseSeconds,
    )
    .option(
      '--failure-keyword <text>',
      'a ping whose body has it is a failure; repeat it for several',
      collect,
    )
    .option('--success-keyword <text>', 'likewise for a success', collect)
    .option('--start-keyword <text>', 'likewise for a start', collect)
    .addOption(
      new Option(
        '--without-keyword <signal>',
        'what a success is if it has no keyword (default: log if there are success keywords)',
      ).choices(['success', 'failure', 'log']),
    )
    .option(
      '--first-contact <duration>',
      'page if it has not reported this long after it was added',
      parseSeconds,
    )
    .option('--wait-for-first-run', 'do not page for the slots that a job misses before its first run')
    .option('--no-wait-for-first-run', 'page at the first slot that a job misses, as a new job does')
    .option(
      '--stable <duration>',
      'tell people that it is back only once it has stayed up this long',
      parseSeconds,
    )
    .option('--parent <id>', 'if both fall silent together, this agent pages for it')
    .option('--enrolment-key <id>', 'let this enrolment key send heartbeats for it too')
    .option('--post-only', 'ignore pings by other methods, such as link previews');
}

/** The options that take a setting away again. */
export function withClearingOptions(command: Command): Command {
  const keywordOptions = ['failureKeyword', 'successKeyword', 'startKeyword', 'withoutKeyword'];
  return command
    .addOption(new Option('--no-cron', 'expect heartbeats from it, with no schedule').conflicts('timeZone'))
    .option('--no-timeout', "use the server's timeout")
    .option('--no-min-run', 'take a success however soon it comes')
    .option('--no-max-run', 'let a run take its grace, or else an hour')
    .addOption(new Option('--no-keywords', 'go by the URL alone').conflicts(keywordOptions))
    .option('--no-parent', 'page for it whatever other agents do')
    .option('--no-ephemeral', 'keep it until it is removed')
    .option('--no-post-only', 'take pings by any method');
}

/** What an agent has of the fields that the API replaces as a whole. A part that is not given comes from here. */
type Current = () => Promise<Partial<Pick<Agent, 'schedule' | 'keywords'>>>;

async function scheduleAfter(
  { cron, timeZone }: AgentOptions,
  current: Current,
): Promise<AgentChanges['schedule']> {
  if (cron === false) return null;
  if (cron === undefined && timeZone === undefined) return undefined;
  const { schedule } = await current();
  const expression = cron ?? schedule?.cron;
  if (expression === undefined)
    throw new Refusal('invalid', '--time-zone: it has no schedule, so give --cron too');
  const { zonesNamedIn } = await import('../support/schedule/schedule.js');
  return scheduleOf({
    cron: expression,
    timeZone: timeZone ?? zonesNamedIn(expression)[0] ?? schedule?.timeZone,
  });
}

async function keywordsAfter(options: AgentOptions, current: Current): Promise<AgentChanges['keywords']> {
  if (options.keywords === false) return null;
  const { failureKeyword, successKeyword, startKeyword, withoutKeyword } = options;
  if (!(failureKeyword ?? successKeyword ?? startKeyword ?? withoutKeyword)) return undefined;
  const { keywords } = await current();
  return {
    failure: failureKeyword ?? keywords?.failure,
    success: successKeyword ?? keywords?.success,
    start: startKeyword ?? keywords?.start,
    // The first success keyword changes what the default is.
    otherwise: withoutKeyword ?? (keywords?.success.length ? keywords.otherwise : undefined),
  };
}

export async function changesOf(
  options: AgentOptions,
  current: Current = async () => ({}),
): Promise<AgentChanges> {
  return {
    ...thresholdFields({ ...options, timeout: undefined }),
    name: options.name,
    type: options.type,
    timeoutSeconds: nullIfNegated(options.timeout),
    parent: nullIfNegated(options.parent),
    postOnly: options.postOnly,
    minRunSeconds: nullIfNegated(options.minRun),
    maxRunSeconds: nullIfNegated(options.maxRun),
    firstContactSeconds: options.firstContact,
    waitForFirstRun: options.waitForFirstRun,
    stableSeconds: options.stable,
    enrolmentKeyId: options.enrolmentKey,
    schedule: await scheduleAfter(options, current),
    keywords: await keywordsAfter(options, current),
  };
}
