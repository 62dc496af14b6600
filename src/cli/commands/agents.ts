import { type Command, Option } from 'commander';
import type { Agent, IssuedToken, JobEvent } from '#api';
import { CURL, formatKeywords, formatLabels, labelPairs } from '../../support/format.js';
import { formatInZone } from '../../support/time.js';
import { type AgentOptions, changesOf, withAgentOptions, withClearingOptions } from '../agent-options.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { describeSchedule } from '../field-options.js';
import { collectPair, type Pairs, parseNumber, parseSeconds } from '../options.js';
import { ago, type Columns, duration, show, showFields, showTable, warn } from '../output.js';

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

function nextRunsOf({ schedule, nextRuns }: Agent): string[] {
  return schedule ? nextRuns.map((time) => formatInZone(time, schedule.timeZone)) : [];
}

const DETAILS: Columns<Agent> = {
  ...COLUMNS,
  Type: (agent) => agent.type,
  Parent: (agent) => agent.parent,
  Schedule: describeSchedule,
  'Next runs': (agent) => nextRunsOf(agent).join(', '),
  'Shortest run': (agent) => duration(agent.minRunSeconds),
  'Longest run': (agent) => duration(agent.maxRunSeconds),
  Keywords: ({ keywords }) => keywords && formatKeywords(keywords).join('; '),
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
  Ignored: ({ ignored }) => ignored.map(({ what, at }) => (at ? `${what} (${ago(at)})` : what)).join('; '),
};

const RUN_COLUMNS: Columns<JobEvent> = {
  At: (event) => event.at,
  Signal: (event) => event.kind,
  'Exit code': (event) => event.exitCode,
  Took: (event) => duration(event.durationSeconds),
  Detail: (event) => event.detail,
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

async function setAgent(id: string, options: ApiOptions & AgentOptions): Promise<void> {
  const api = await connect(options);
  const body = await changesOf(options, () => api.call('GET', '/projects/{project}/agents/{id}', { id }));
  showFields(options, await api.call('PATCH', '/projects/{project}/agents/{id}', { id, body }), DETAILS);
}

async function addAgent(id: string, options: ApiOptions & AgentOptions & { token?: string }): Promise<void> {
  const api = await connect(options);
  const agent = await api.call('POST', '/projects/{project}/agents', {
    body: { id, token: options.token, ...(await changesOf(options)) },
  });
  for (const { what } of agent.ignored) warn(`${id} ignores ${what}.`);
  const due = agent.schedule
    ? `\n\nSchedule  ${describeSchedule(agent)}\nNext run  ${nextRunsOf(agent)[0] ?? 'none'}`
    : '';
  const when = agent.schedule
    ? 'after each successful run'
    : `every ${duration(agent.effective.timeoutSeconds / 3)}`;
  const curl = `${CURL}${agent.postOnly ? ' -X POST' : ''} ${agent.pingUrl}`;
  const deadline = agent.pagesAt ? `\n\nIt pages at ${agent.pagesAt} unless it has reported by then.` : '';
  show(
    options,
    agent,
    `Added ${id}.${due}\n\n${describeToken(agent)} Have the agent run this ${when}:\n\n  ${curl}${deadline}`,
  );
}

export function addAgentCommands(program: Command): void {
  const agents = program.command('agents').description('add, list, show and remove agents');

  withAgentOptions(
    apiCommand(
      agents,
      'add <id>',
      'add an agent and print its ping URL',
      'agents add worker-1 --label zone=b --timeout 90s',
    ),
  )
    .option('--token <token>', 'a token that the agent already has, instead of a new one')
    .action(addAgent);

  withClearingOptions(
    withAgentOptions(
      apiCommand(
        agents,
        'set <id>',
        'change an agent; what is left out stays, and labels are replaced as a whole',
        'agents set worker-1 --grace 5m',
      ),
    ),
  ).action(setAgent);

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
