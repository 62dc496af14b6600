import { createChannels, NewChannel } from '../../../src/delivery/channel-store.js';
import { acknowledgeEpisode, acknowledgeIncident } from '../../../src/paging/acknowledgements.js';
import {
  createSubscriptions,
  deleteSubscriptions,
  NewSubscription,
} from '../../../src/paging/subscriptions.js';
import { editChannels, removeChannels } from '../../../src/paging/threads/closing.js';
import { SECOND, toMs } from '../../../src/support/time.js';
import type { Channel, Subscription } from '../checker/inbox/channel.js';
import { People } from '../checker/inbox/people.js';
import type { Labels } from '../checker/truth/subject.js';
import { type Habit, PASSING_FAILURES } from '../cluster/receivers.js';
import { longOutage, someHabit } from './habits.js';
import { someSelector } from './labels.js';
import type { Operator } from './operator.js';

type ChannelType = 'webhook' | People['type'];

/** Gives two teams a channel each, and adds a webhook. They subscribe, unsubscribe and acknowledge as the run goes on. */
export async function startSubscriptions(operator: Operator) {
  const { random } = operator.cluster.context;
  await startChannel(
    operator,
    'pager',
    'pagerduty',
    random.pick<Labels>([{ team: 'pay' }, { team: 'pay' }, {}]),
  );
  const type = random.pick(['email', 'email', 'pagerduty'] as const);
  await startChannel(operator, 'desk', type, random.chance(0.4) ? { team: 'ops' } : someSelector(random));
  await startChannel(operator, 'hook', 'webhook', someSelector(random));
}

async function startChannel(operator: Operator, name: string, type: ChannelType, selector: Labels) {
  const { context, keyring } = operator.cluster;
  const { random, ordeal } = context;
  const isDead = ordeal === 'dead receiver' && name === 'desk';
  const { channel, config } = addAddress(operator, name, type, isDead ? longOutage(context) : undefined);
  const input = NewChannel.parse({ name, type, config });
  const [{ id }] = await operator.run((tx) => createChannels(tx, keyring, [input]));
  await subscribe(operator, channel, id, selector, 'critical');
  const another = () =>
    subscribe(operator, channel, id, someSelector(random), random.pick(['critical', 'warning']));
  if (random.chance(0.1)) await another();
  operator.perhaps(0.12, another);
  if (channel instanceof People)
    operator.perhaps(0.35, () => acknowledgeAThread(operator, channel), 12 * SECOND);
  if (!isDead) operator.perhaps(0.06, () => retire(operator, channel, id, type), 12 * SECOND);
}

/** Sets up a receiver, and gives the settings that point a channel at it. */
function addAddress(operator: Operator, name: string, type: ChannelType, habit?: Habit) {
  const { context, receivers } = operator.cluster;
  const { channel, receive } = operator.checker.addChannel(name, type);
  const isForPeople = type !== 'webhook';
  const failures = isForPeople ? PASSING_FAILURES : undefined;
  const url = receivers.add(name, receive, failures, habit ?? someHabit(context, isForPeople));
  const config = {
    webhook: { url },
    pagerduty: { url, routingKey: 'k'.repeat(32) },
    email: { host: 'receiver.invalid', from: 'stillhere@example.com', to: `${name}@team.example.com` },
  }[type];
  return { channel, config };
}

/** Removes the channel, or points it at another receiver. */
function retire(operator: Operator, channel: Channel, id: string, type: ChannelType) {
  const { context, keyring } = operator.cluster;
  return operator.run(async (tx) => {
    const next = context.random.chance(0.6) ? addAddress(operator, `${channel.name}-2`, type) : undefined;
    if (next) await editChannels(tx, keyring, [{ id, config: next.config }]);
    else await removeChannels(tx, keyring, [id]);
    channel.retire(next?.channel);
    context.note(next ? 'channel repointed' : 'channel removed', channel.name);
  });
}

async function subscribe(
  operator: Operator,
  channel: Channel,
  channelId: string,
  selector: Labels,
  severity: string,
) {
  const { context } = operator.cluster;
  const { random, clock } = context;
  const isForPeople = channel instanceof People;
  const events = ['agent.offline', 'agent.online', ...random.some(['server.gap'])];
  // The API's shortest interval is longer than a run.
  const remindSeconds = isForPeople && random.chance(0.4) ? random.pick([4, 7]) : null;
  const input = { ...NewSubscription.parse({ channelId, selector, events, severity }), remindSeconds };
  const remindMs = toMs(remindSeconds) ?? undefined;
  const subscription: Subscription = { selector, severity, remindMs, from: 0, until: Infinity };
  const [created] = await operator.run(async (tx) => {
    if (channel.isRetired) return [];
    subscription.from = clock.now();
    channel.subscriptions.push(subscription);
    return createSubscriptions(tx, [input]);
  });
  if (!created) return;
  context.note('subscribed', `${channel.name} ${JSON.stringify({ selector, severity, remindSeconds })}`);
  const unsubscribe = () =>
    operator.run(async (tx) => {
      if (channel.isRetired) return;
      await deleteSubscriptions(tx, [created.id]);
      subscription.until = clock.now();
      context.note('unsubscribed', `${channel.name} ${JSON.stringify(selector)}`);
    });
  if (clock.now() < SECOND) operator.perhaps(0.08, unsubscribe, 10 * SECOND);
}

/** Follows the link in the first message of an open thread, as the person paged would. */
function acknowledgeAThread(operator: Operator, channel: People) {
  const { context } = operator.cluster;
  return operator.run(async (tx) => {
    if (channel.isRetired || channel.openThreads.length === 0) return;
    const thread = context.random.pick(channel.openThreads);
    const [page, id] = thread.link.split('/').slice(-2);
    await (page === 'episodes' ? acknowledgeEpisode : acknowledgeIncident)(tx, id);
    operator.checker.reminders.acknowledged(thread, page === 'episodes' ? id : undefined);
    context.note('acknowledged', `${channel.name} ${id}`);
  });
}
