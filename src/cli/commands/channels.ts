import { type Command, Option } from 'commander';
import type { Channel, NewChannel, NewSubscription, Subscription } from '#api';
import { Refusal } from '../../support/errors.js';
import { formatLabels } from '../../support/format.js';
import { unchecked } from '../../support/unchecked.js';
import { type ApiOptions, addRemoveCommand, apiCommand, connect } from '../api-command.js';
import { collectPair, type Pairs, parseSeconds } from '../options.js';
import { type Columns, show, showTable } from '../output.js';

interface AddOptions extends ApiOptions {
  type: string;
  url?: string;
  set?: Pairs;
  label?: Pairs;
  events?: NewSubscription['events'];
  severity?: NewSubscription['severity'];
  remind?: number;
  subscribe: boolean;
}

type Subscribed = Channel & { subscriptions: Subscription[]; secret?: string };

function describeSubscriptions({ subscriptions }: Subscribed): string {
  const parts = subscriptions.map(({ events, selector }) =>
    [events.join(', '), formatLabels(selector)].filter(Boolean).join(' of '),
  );
  return parts.join('; ') || 'nothing';
}

const COLUMNS: Columns<Subscribed> = {
  Id: (channel) => channel.id,
  Name: (channel) => channel.name,
  Type: (channel) => channel.type,
  Target: (channel) => channel.target,
  'Subscribed to': describeSubscriptions,
  'Last error': ({ brokenAt, lastError }) => (brokenAt ? `broken: ${lastError}` : lastError),
};

async function addChannel(name: string, options: AddOptions): Promise<Subscribed> {
  const api = await connect(options);
  const config = { url: options.url, ...options.set };
  const channel = await api.call('POST', '/projects/{project}/channels', {
    body: unchecked<NewChannel>({ name, type: options.type, config }),
  });
  if (!options.subscribe) return { ...channel, subscriptions: [] };
  try {
    const subscription = await api.call('POST', '/projects/{project}/subscriptions', {
      body: {
        channelId: channel.id,
        events: options.events,
        selector: options.label,
        severity: options.severity,
        remindSeconds: options.remind,
      },
    });
    return { ...channel, subscriptions: [subscription] };
  } catch (error) {
    // Remove the channel again: with no subscription it would look fine and receive nothing.
    await api.call('DELETE', '/projects/{project}/channels/{id}', { id: channel.id });
    throw error;
  }
}

type SetOptions = ApiOptions & Pick<AddOptions, 'url' | 'set'> & { name?: string };

async function setChannel(nameOrId: string, options: SetOptions): Promise<Channel> {
  const { name, url, set } = options;
  if (name === undefined && url === undefined && !set)
    throw new Refusal('invalid', 'Give --name, --url or --set.');
  const settings = Object.entries(set ?? {}).map(([setting, value]) => [setting, value || null]);
  // Sending `config` marks a broken channel as fixed, so a mere rename must leave it out.
  const config = url === undefined && !set ? undefined : { url, ...Object.fromEntries(settings) };
  const api = await connect(options);
  const { id } = await api.find('/projects/{project}/channels', 'channel', nameOrId);
  return api.call('PATCH', '/projects/{project}/channels/{id}', { id, body: { name, config } });
}

export function addChannelCommands(program: Command): void {
  const channels = program.command('channels').description('add, list and test the places that alerts go to');

  apiCommand(
    channels,
    'add <name>',
    'add a channel and subscribe it to outages',
    'channels add ops --url https://example.com/hook',
  )
    .option(
      '--type <type>',
      'webhook, slack, discord, teams, telegram, pagerduty, email, ntfy, alertmanager or apprise',
      'webhook',
    )
    .option('--url <url>', 'where it sends')
    .option('--set <name=value>', 'another setting of this type; repeat it for several', collectPair)
    .option('--label <name=value>', 'only agents with this label; repeat it for several', collectPair)
    .option('--severity <severity>', 'critical (the default), error, warning or info')
    .option('--remind <duration>', 'repeat an outage this often until it is acknowledged', parseSeconds)
    .option(
      '--events <list>',
      'what it receives, with commas between: agent.offline and agent.online (the default), server.gap, rule.tripped',
      (list) => list.trim().split(/\s*,\s*/),
    )
    .addOption(
      new Option('--no-subscribe', 'do not subscribe it to anything').conflicts([
        'label',
        'severity',
        'remind',
        'events',
      ]),
    )
    .action(async (name: string, options: AddOptions) => {
      const channel = await addChannel(name, options);
      const secret = channel.secret ? `\n\nSigning secret, shown only once: ${channel.secret}` : '';
      show(options, channel, `Added ${name}, subscribed to ${describeSubscriptions(channel)}.${secret}`);
    });

  apiCommand(
    channels,
    'set <name>',
    'change or fix a channel, which keeps what it has yet to deliver',
    'channels set ops --url https://example.com/new-hook',
  )
    .option('--name <name>', 'a new name')
    .option('--url <url>', 'where it sends')
    .option(
      '--set <name=value>',
      'another setting, or name= to remove one; repeat it for several',
      collectPair,
    )
    .action(async (name: string, options: SetOptions) => {
      const channel = await setChannel(name, options);
      show(options, channel, `Changed ${channel.name}, which sends to ${channel.target}.`);
    });

  apiCommand(channels, 'list', 'list channels', 'channels list').action(async (options: ApiOptions) => {
    const api = await connect(options);
    const subscriptions = await api.list('/projects/{project}/subscriptions');
    const items = (await api.list('/projects/{project}/channels')).map((channel) =>
      Object.assign(channel, {
        subscriptions: subscriptions.filter(({ channelId }) => channelId === channel.id),
      }),
    );
    showTable(
      options,
      items,
      COLUMNS,
      'No channels, so nobody would be told of an outage. Add one with `stillhere channels add`.',
    );
  });

  apiCommand(channels, 'test <name>', 'send a test message', 'channels test ops').action(
    async (name: string, options: ApiOptions) => {
      const api = await connect(options);
      const { id, target } = await api.find('/projects/{project}/channels', 'channel', name);
      const result = await api.call('POST', '/projects/{project}/channels/{id}/test', { id });
      show(
        options,
        result,
        result.ok ? `${target} took the test message.` : `The test failed: ${result.error}`,
      );
      if (!result.ok) process.exitCode = 1;
    },
  );

  addRemoveCommand(channels, 'channel', 'remove a channel and what it has yet to deliver', 'ops');
}
