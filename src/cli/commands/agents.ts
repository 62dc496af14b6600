import { type Command, Option } from 'commander';
import type { Agent } from '../../detection/fleet/agents.js';
import type { JobEvent } from '../../detection/jobs/signals.js';
import { Refusal } from '../../support/errors.js';
import { formatLabels } from '../../support/format.js';
import { formatDuration, toMs } from '../../support/time.js';
import type { ApiClient } from '../api-client.js';
import {
  type ApiOptions,
  apiCommand,
  collectPair,
  connect,
  labelQuery,
  type Pairs,
  parseNumber,
  parseSeconds,
  type ScheduleOptions,
  scheduleOf,
  type ThresholdOptions,
  thresholdFields,
  withSchedule,
  withThresholds,
} from '../options.js';
import { ago, type Columns, show, showFields, showTable } from '../output.js';

interface Issued {
  token: string;
  pingUrl: string;
}

/** A fixed delay, because curl's doubling one would keep an agent away long after a restart. */
const CURL = 'curl -fsS -m 10 --retry 200 --retry-delay 5 --retry-all-errors';

const COLUMNS: Columns<Agent> = {
  Id: (agent) => agent.id,
  Name: (agent) => agent.name,
  State: (agent) => (agent.episode ? `${agent.state} (confirmed)` : agent.state),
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
  Timeout: ({ schedule, effective }) => (schedule ? null : formatDuration(toMs(effective.timeoutSeconds))),
  Grace: (agent) => formatDuration(toMs(agent.effective.graceSeconds)),
  'Pages at': (agent) => agent.pagesAt,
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
  Took: ({ durationSeconds }) => durationSeconds && formatDuration(toMs(durationSeconds)),
  // A job's output must not be able to drive the terminal.
  'Last line': ({ output }) =>
    output
      ?.trimEnd()
      .split('\n')
      .at(-1)
      ?.replaceAll(/\p{Cc}/gu, ' ')
      .slice(0, 100),
};

function describeToken({ token, pingUrl }: Issued): string {
  return `Token     ${token}\nPing URL  ${pingUrl}\n\nThe token is shown only once.`;
}

interface FieldOptions extends ApiOptions, ThresholdOptions, ScheduleOptions {
  name?: string;
  type?: string;
  maxRun?: number;
  firstContact?: number;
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
    .option(
      '--stable <duration>',
      'tell people that it is back only once it has stayed up this long',
      parseSeconds,
    )
    .option('--parent <id>', 'do not page for it while this agent is down')
    .option('--enrolment-key <id>', 'let this enrolment key beat for it too')
    .option('--post-only', 'ignore pings by other methods, such as link previews');
}

function fieldsOf(options: FieldOptions): object {
  const {
    name,
    type,
    parent,
    postOnly,
    maxRun: maxRunSeconds,
    firstContact: firstContactSeconds,
    stable: stableSeconds,
  } = options;
  return {
    name,
    type,
    parent,
    postOnly,
    maxRunSeconds,
    firstContactSeconds,
    stableSeconds,
    enrolmentKeyId: options.enrolmentKey,
    schedule: scheduleOf(options),
    ...thresholdFields(options),
  };
}

/** A `--no-…` form gives false. */
type SetOptions = Omit<FieldOptions, 'cron' | 'parent'> & { cron?: string | false; parent?: string | false };

/** The API replaces a schedule as a whole, so the half that is not given comes from the agent. */
async function scheduleAfter(
  api: ApiClient,
  id: string,
  { cron, timeZone }: SetOptions,
): Promise<object | null | undefined> {
  if (cron === false) return null;
  if (cron === undefined && timeZone === undefined) return undefined;
  const { schedule } = await api.call<Agent>('GET', ['agents', id]);
  if (!schedule && cron === undefined)
    throw new Refusal('invalid', `--time-zone: ${id} has no schedule, so give --cron too`);
  return { cron: cron ?? schedule?.cron, timeZone: timeZone ?? schedule?.timeZone };
}

async function setAgent(id: string, options: SetOptions): Promise<Agent> {
  const api = await connect(options);
  const { cron: _cron, parent, ...others } = options;
  return api.call<Agent>('PATCH', ['agents', id], {
    ...fieldsOf(others),
    parent: parent === false ? null : parent,
    schedule: await scheduleAfter(api, id, options),
  });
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
    .action(async (id: string, options: FieldOptions & { token?: string }) => {
      const body = { id, token: options.token, ...fieldsOf(options) };
      const agent = await (await connect(options)).call<Agent & Issued>('POST', ['agents'], body);
      const when = agent.schedule
        ? 'after each successful run'
        : `every ${formatDuration(toMs(agent.effective.timeoutSeconds / 3))}`;
      const curl = `${CURL}${agent.postOnly ? ' -X POST' : ''} ${agent.pingUrl}`;
      show(
        options,
        agent,
        () => `Added ${id}.\n\n${describeToken(agent)} Have the agent run this ${when}:\n\n  ${curl}`,
      );
    });

  withFields(
    apiCommand(
      agents,
      'set <id>',
      'change an agent; what is left out stays, and labels are replaced as a whole',
      'agents set worker-1 --grace 5m',
    ),
  )
    .addOption(new Option('--no-cron', 'make it an agent that beats, with no schedule').conflicts('timeZone'))
    .option('--no-parent', 'page for it whatever other agents do')
    .option('--no-ephemeral', 'keep it until it is removed')
    .option('--no-post-only', 'take pings by any method')
    .action(async (id: string, options: SetOptions) => {
      showFields(options, await setAgent(id, options), DETAILS);
    });

  apiCommand(agents, 'list', 'list agents', 'agents list --state offline --label zone=b')
    .addOption(
      new Option('--state <state>', 'only agents in this state').choices(['new', 'online', 'offline']),
    )
    .option('--label <name=value>', 'only agents with this label; repeat it for several', collectPair)
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { state?: string; label?: Pairs; limit?: number }) => {
      const label = labelQuery(options.label);
      const items = await (await connect(options)).list<Agent>(
        ['agents'],
        { state: options.state, label },
        options.limit,
      );
      showTable(
        options,
        items,
        COLUMNS,
        options.state || label ? 'No agents match.' : 'No agents. Add one with `stillhere agents add <id>`.',
      );
    });

  apiCommand(agents, 'show <id>', 'show one agent', 'agents show worker-1').action(
    async (id: string, options: ApiOptions) => {
      showFields(options, await (await connect(options)).call<Agent>('GET', ['agents', id]), DETAILS);
    },
  );

  apiCommand(
    agents,
    'runs <id>',
    "list a job's latest signals; --json has their whole output",
    'agents runs backup',
  ).action(async (id: string, options: ApiOptions) => {
    showTable(
      options,
      await (await connect(options)).list<JobEvent>(['agents', id, 'events']),
      RUN_COLUMNS,
      'No signals.',
    );
  });

  apiCommand(agents, 'rotate <id>', 'give an agent a new token', 'agents rotate worker-1 --overlap 0')
    .option('--overlap <duration>', 'how long the old token keeps working (default: a day)', parseSeconds)
    .action(async (id: string, options: ApiOptions & { overlap?: number }) => {
      const body = { overlapSeconds: options.overlap };
      const issued = await (await connect(options)).call<Issued>('POST', ['agents', id, 'tokens'], body);
      show(options, issued, () => describeToken(issued));
    });

  apiCommand(agents, 'rm <id>', 'remove an agent, which ends its open episode', 'agents rm worker-1').action(
    async (id: string, options: ApiOptions) => {
      await (await connect(options)).call('DELETE', ['agents', id]);
      show(options, { id, removed: true }, () => `Removed ${id}.`);
    },
  );
}
