import { createChannels, NewChannel } from '../../../src/delivery/channel-store.js';

import { acknowledgeEpisode, acknowledgeIncident } from '../../../src/paging/acknowledgements.js';
import {
  createSubscriptions,
  deleteSubscriptions,
  NewSubscription,
} from '../../../src/paging/subscriptions.js';
import { SECOND, toMs } from '../../../src/support/time.js';
import type { Channel, Subscription } from '../checker/inbox/channel.js';
import { People } from '../checker/inbox/people.js';
import type { Labels } from '../checker/truth/subject.js';
import { PASSING_FAILURES } from '../cluster/receivers.js';
import { someSelector } from './labels.js';
import type { Operator } from './operator.js';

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

async function startChannel(
  operator: Operator,
  name: string,
  type: 'webhook' | People['type'],
  selector: Labels,
) {
  const { context, keyring, receivers } = operator.cluster;
  const { random } = context;
  const { channel, receive } = operator.checker.addChannel(name, type);
  const url = receivers.add(name, receive, type === 'webhook' ? undefined : PASSING_FAILURES);
  const config = {
    webhook: { url },
    pagerduty: { url, routingKey: 'k'.repeat(32) },
    email: { host: 'receiver.invalid', from: 'stillhere@example.com', to: `${name}@team.example.com` },
  }[type];
  const input = NewChannel.parse({ name, type, config });
  const [{ id }] = await operator.run((tx) => createChannels(tx, keyring, [input]));
  await subscribe(operator, channel, id, selector, 'critical');
  const another = () =>
    subscribe(operator, channel, id, someSelector(random), random.pick(['critical', 'warning']));
  if (random.chance(0.1)) await another();
  operator.perhaps(0.12, another);
  if (channel instanceof People)
    operator.perhaps(0.35, () => acknowledgeAThread(operator, channel), 12 * SECOND);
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
  const events = ['agent.offline', 'agent.online', ...(isForPeople ? [] : random.some(['server.gap']))];
  // The API's shortest interval is longer than a run.
  const remindSeconds = isForPeople && random.chance(0.4) ? random.pick([4, 7]) : null;
  const input = { ...NewSubscription.parse({ channelId, selector, events, severity }), remindSeconds };
  const remindMs = toMs(remindSeconds) ?? undefined;
  const subscription: Subscription = { selector, severity, remindMs, from: 0, until: Infinity };
  const [{ id }] = await operator.run((tx) => {
    subscription.from = clock.now();
    channel.subscriptions.push(subscription);
    return createSubscriptions(tx, [input]);
  });
  context.note('subscribed', `${channel.name} ${JSON.stringify({ selector, severity, remindSeconds })}`);
  const unsubscribe = () =>
    operator.run(async (tx) => {
      await deleteSubscriptions(tx, [id]);
      subscription.until = clock.now();
      context.note('unsubscribed', `${channel.name} ${JSON.stringify(selector)}`);
    });
  if (clock.now() < SECOND) operator.perhaps(0.08, unsubscribe, 10 * SECOND);
}

/** Follows the link in the first message of an open thread, as the person paged would. */
function acknowledgeAThread(operator: Operator, channel: People) {
  const { context } = operator.cluster;
  return operator.run(async (tx) => {
    if (channel.openThreads.length === 0) return;
    const thread = context.random.pick(channel.openThreads);
    const [page, id] = thread.link.split('/').slice(-2);
    await (page === 'episodes' ? acknowledgeEpisode : acknowledgeIncident)(tx, id);
    operator.checker.reminders.acknowledged(thread, page === 'episodes' ? id : undefined);
    context.note('acknowledged', `${channel.name} ${id}`);
  });
}
