import { type Command, Option } from 'commander';
import type { Agent, AgentChanges, IssuedToken, JobEvent } from '#api';
import { Refusal } from '../../support/errors.js';
import { CURL, formatLabels, labelPairs } from '../../support/format.js';
import type { ApiClient } from '../api-client.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import {
  type ScheduleOptions,
  scheduleOf,
  type ThresholdOptions,
  thresholdFields,
  withSchedule,
  withThresholds,
} from '../field-options.js';
import { collectPair, nullIfNegated, type Pairs, parseNumber, parseSeconds } from '../options.js';
import { ago, type Columns, duration, show, showFields, showTable } from '../output.js';

function describeState({ state, episode, heldBy }: Agent): string {
  if (episode)
    return `${state} (${episode.unconfirmed ? 'unconfirmed' : 'confirmed'}${episode.heldBy ? `, held by ${episode.heldBy}` : ''})`;
  return state === 'offline' && heldBy ? `${state} (would be held by ${heldBy})` : state;
}

const COLUMNS: Columns<Agent> = {
  Id: (agent) => agent.id,
  Name: (agent) => agent.name,
  State: describeState,
  Status: (agent) => agent.status,
  'Last seen': (agent) => ago(agent.lastSeen),
  Labels: (agent) => formatLabels(agent.labels),
};

const DETAILS: Columns<Agent> = {
  ...COLUMNS,
  Type: (agent) => agent.type,
  Parent: (agent) => agent.parent,
  Schedule: ({ schedule }) => schedule && `${schedule.cron} ${schedule.timeZone}`,
  'Next runs': (agent) => agent.nextRuns.join(' '),
  'First run': ({ schedule, waitForFirstRun }) => (schedule && waitForFirstRun ? 'waited for' : null),
  Timeout: ({ schedule, effective }) => (schedule ? null : duration(effective.timeoutSeconds)),
  Grace: (agent) => duration(agent.effective.graceSeconds),
  'Pages at': (agent) => agent.pagesAt,
  Hold: ({ heldBy, episode }) => heldBy && `${episode ? 'held' : 'would be held'} by ${heldBy}`,
  Episode: ({ episode }) =>
    episode &&
    [`${episode.id}, opened ${ago(episode.openedAt)}`, episode.reason, episode.detail ?? []]
      .flat()
      .join(', '),
};

const RUN_COLUMNS: Columns<JobEvent> = {
  At: (event) => event.at,
  Signal: (event) => event.kind,
  'Exit code': (event) => event.exitCode,
  Took: (event) => duration(event.durationSeconds),
  // Control characters are replaced, so that a job's output cannot send escape codes to the terminal.
  'Last line': ({ output }) =>
    output
      ?.trimEnd()
      .split('\n')
      .at(-1)
      ?.replaceAll(/\p{Cc}/gu, ' ')
      .slice(0, 100),
};

function describeToken({ token, pingUrl }: Pick<IssuedToken, 'token' | 'pingUrl'>): string {
  return `Token     ${token}\nPing URL  ${pingUrl}\n\nThe token is shown only once.`;
}

interface FieldOptions extends ApiOptions, ThresholdOptions, ScheduleOptions {
  name?: string;
  type?: string;
  maxRun?: number;
  firstContact?: number;
  waitForFirstRun?: boolean;
  stable?: number;
  parent?: string;
  postOnly?: boolean;
  enrolmentKey?: string;
}

function withFields(command: Command): Command {
  return withSchedule(withThresholds(command), 'make it a job that is due at these times')
    .option('--name <name>', 'the name that alerts use (default: the id)')
    .option('--type <type>', 'what kind of agent it is')
    .option(
      '--max-run <duration>',
      'how long a run may take (default: its own grace, or else an hour)',
      parseSeconds,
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

function fieldsOf(options: FieldOptions): AgentChanges {
  return {
    name: options.name,
    type: options.type,
    parent: options.parent,
    postOnly: options.postOnly,
    maxRunSeconds: options.maxRun,
    firstContactSeconds: options.firstContact,
    waitForFirstRun: options.waitForFirstRun,
    stableSeconds: options.stable,
    enrolmentKeyId: options.enrolmentKey,
    schedule: scheduleOf(options),
    ...thresholdFields(options),
  };
}

/** Commander gives false for `--no-cron` and `--no-parent`. */
type SetOptions = Omit<FieldOptions, 'cron' | 'parent'> & { cron?: string | false; parent?: string | false };

/** The API replaces a schedule as a whole, so the half that is not given comes from the agent. */
async function scheduleAfter(
  api: ApiClient,
  id: string,
  options: SetOptions,
): Promise<AgentChanges['schedule']> {
  if (options.cron === false) return null;
  if (options.cron === undefined && options.timeZone === undefined) return undefined;
  const { schedule } = await api.call('GET', '/projects/{project}/agents/{id}', { id });
  const cron = options.cron ?? schedule?.cron;
  if (cron === undefined)
    throw new Refusal('invalid', `--time-zone: ${id} has no schedule, so give --cron too`);
  return { cron, timeZone: options.timeZone ?? schedule?.timeZone };
}

async function setAgent(id: string, options: SetOptions): Promise<void> {
  const api = await connect(options);
  const { cron: _cron, parent, ...others } = options;
  const schedule = await scheduleAfter(api, id, options);
  const body = { ...fieldsOf(others), parent: nullIfNegated(parent), schedule };
  showFields(options, await api.call('PATCH', '/projects/{project}/agents/{id}', { id, body }), DETAILS);
}

async function addAgent(id: string, options: FieldOptions & { token?: string }): Promise<void> {
  const api = await connect(options);
  const agent = await api.call('POST', '/projects/{project}/agents', {
    body: { id, token: options.token, ...fieldsOf(options) },
  });
  const when = agent.schedule
    ? 'after each successful run'
    : `every ${duration(agent.effective.timeoutSeconds / 3)}`;
  const curl = `${CURL}${agent.postOnly ? ' -X POST' : ''} ${agent.pingUrl}`;
  const deadline = agent.pagesAt ? `\n\nIt pages at ${agent.pagesAt} unless it has reported by then.` : '';
  show(
    options,
    agent,
    `Added ${id}.\n\n${describeToken(agent)} Have the agent run this ${when}:\n\n  ${curl}${deadline}`,
  );
}

export function addAgentCommands(program: Command): void {
  const agents = program.command('agents').description('add, list, show and remove agents');

  withFields(
    apiCommand(
      agents,
      'add <id>',
      'add an agent and print its ping URL',
      'agents add worker-1 --label zone=b --timeout 90s',
    ),
  )
    .option('--token <token>', 'a token that the agent already has, instead of a new one')
    .action(addAgent);

  withFields(
    apiCommand(
      agents,
      'set <id>',
      'change an agent; what is left out stays, and labels are replaced as a whole',
      'agents set worker-1 --grace 5m',
    ),
  )
    .addOption(new Option('--no-cron', 'expect heartbeats from it, with no schedule').conflicts('timeZone'))
    .option('--no-parent', 'page for it whatever other agents do')
    .option('--no-ephemeral', 'keep it until it is removed')
    .option('--no-post-only', 'take pings by any method')
    .action(setAgent);

  apiCommand(agents, 'list', 'list agents', 'agents list --state offline --label zone=b')
    .addOption(
      new Option('--state <state>', 'only agents in this state').choices(['new', 'online', 'offline']),
    )
    .option('--label <name=value>', 'only agents with this label; repeat it for several', collectPair)
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { state?: Agent['state']; label?: Pairs; limit?: number }) => {
      const { state, label, limit } = options;
      const api = await connect(options);
      const items = await api.list('/projects/{project}/agents', { state, label: labelPairs(label), limit });
      const none =
        state || label ? 'No agents match.' : 'No agents. Add one with `stillhere agents add <id>`.';
      showTable(options, items, COLUMNS, none);
    });

  apiCommand(agents, 'show <id>', 'show one agent', 'agents show worker-1').action(
    async (id: string, options: ApiOptions) => {
      const api = await connect(options);
      showFields(options, await api.call('GET', '/projects/{project}/agents/{id}', { id }), DETAILS);
    },
  );

  apiCommand(
    agents,
    'runs <id>',
    "list a job's latest signals; --json has their whole output",
    'agents runs backup',
  ).action(async (id: string, options: ApiOptions) => {
    const api = await connect(options);
    const { items } = await api.call('GET', '/projects/{project}/agents/{id}/events', { id });
    showTable(options, items, RUN_COLUMNS, 'No signals.');
  });

  apiCommand(agents, 'rotate <id>', 'give an agent a new token', 'agents rotate worker-1 --overlap 0')
    .option('--overlap <duration>', 'how long the old token keeps working (default: a day)', parseSeconds)
    .action(async (id: string, options: ApiOptions & { overlap?: number }) => {
      const api = await connect(options);
      const issued = await api.call('POST', '/projects/{project}/agents/{id}/tokens', {
        id,
        body: { overlapSeconds: options.overlap },
      });
      show(options, issued, describeToken(issued));
    });

  apiCommand(agents, 'rm <id>', 'remove an agent, which ends its open episode', 'agents rm worker-1').action(
    async (id: string, options: ApiOptions) => {
      await (await connect(options)).call('DELETE', '/projects/{project}/agents/{id}', { id });
      show(options, { id, removed: true }, `Removed ${id}.`);
    },
  );
}
