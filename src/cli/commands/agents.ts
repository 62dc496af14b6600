import { type Command, Option } from 'commander';
import type { Agent } from '../../detection/fleet.js';
import { formatLabels } from '../../support/format.js';
import { formatDuration, toMs } from '../../support/time.js';
import {
  type ApiOptions,
  apiCommand,
  collectPair,
  connect,
  type Pairs,
  parseNumber,
  type ThresholdOptions,
  thresholdFields,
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
  Timeout: (agent) => formatDuration(toMs(agent.effective.timeoutSeconds)),
  Grace: (agent) => formatDuration(toMs(agent.effective.graceSeconds)),
  'Pages at': (agent) => agent.pagesAt,
  Episode: ({ episode }) => episode && `${episode.id}, opened ${ago(episode.openedAt)}`,
};

function describeToken({ token, pingUrl }: Issued): string {
  return `Token     ${token}\nPing URL  ${pingUrl}\n\nThe token is shown only once.`;
}

export function addAgentCommands(program: Command): void {
  const agents = program.command('agents').description('add, list, show and remove agents');

  withThresholds(
    apiCommand(
      agents,
      'add <id>',
      'add an agent and print its ping URL',
      'agents add worker-1 --label zone=b --timeout 90',
    ),
  )
    .option('--name <name>', 'the name that alerts use (default: the id)')
    .option('--type <type>', 'what kind of agent it is')
    .action(async (id: string, options: ApiOptions & ThresholdOptions & { name?: string; type?: string }) => {
      const body = { id, name: options.name, type: options.type, ...thresholdFields(options) };
      const agent = await (await connect(options)).call<Agent & Issued>('POST', ['agents'], body);
      const interval = formatDuration(toMs(agent.effective.timeoutSeconds / 3));
      show(
        options,
        agent,
        () =>
          `Added ${id}.\n\n${describeToken(agent)} Have the agent run this every ${interval}:\n\n  ${CURL} ${agent.pingUrl}`,
      );
    });

  apiCommand(agents, 'list', 'list agents', 'agents list --state offline --label zone=b')
    .addOption(
      new Option('--state <state>', 'only agents in this state').choices(['new', 'online', 'offline']),
    )
    .option('--label <name=value>', 'only agents with this label; repeat it for several', collectPair)
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { state?: string; label?: Pairs; limit?: number }) => {
      const label = options.label && Object.entries(options.label).map((pair) => pair.join('='));
      const items = await (await connect(options)).list<Agent>(
        ['agents'],
        { state: options.state, label },
        options.limit,
      );
      showTable(options, items, COLUMNS, 'No agents. Add one with `stillhere agents add <id>`.');
    });

  apiCommand(agents, 'show <id>', 'show one agent', 'agents show worker-1').action(
    async (id: string, options: ApiOptions) => {
      showFields(options, await (await connect(options)).call<Agent>('GET', ['agents', id]), DETAILS);
    },
  );

  apiCommand(agents, 'rotate <id>', 'give an agent a new token', 'agents rotate worker-1 --overlap 0')
    .option('--overlap <seconds>', 'how long the old token keeps working (default: a day)', parseNumber)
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
