import type { Database } from '../../../src/db/database.js';
import { createChannels, NewChannel } from '../../../src/delivery/channel-store.js';
import {
  createSubscriptions,
  deleteSubscriptions,
  NewSubscription,
} from '../../../src/paging/subscriptions.js';
import { SECOND } from '../../../src/support/time.js';
import type { Cluster } from '../cluster/cluster.js';
import { PASSING_FAILURES } from '../cluster/receivers.js';
import type { Model } from '../model/model.js';
import { someSelector } from './fleet.js';
import { operate } from './operator.js';

/** Makes webhook channels, which subscribe and unsubscribe as the run goes on, and a pager that hears all. */
export async function startSubscriptions(
  { context, keyring, receivers }: Cluster,
  db: Database,
  { pages, incidents }: Model,
) {
  const { random, features } = context;

  async function subscribe(channel: string, channelId: string) {
    const selector = someSelector(random);
    const events = ['agent.offline', 'agent.online', ...random.some(['server.gap'])];
    const input = NewSubscription.parse({ channelId, selector, events });
    const [{ id }] = await operate(db, (tx) => createSubscriptions(tx, [input]));
    context.note('subscribed', `${channel} ${JSON.stringify(selector)}`);
    const subscription = pages.subscribed(channel, selector);
    if (!context.stormy || random.chance(0.6)) return;
    context.spawn(async () => {
      await context.clock.sleep(random.between(0, 25 * SECOND));
      await operate(db, (tx) => deleteSubscriptions(tx, [id]));
      context.note('unsubscribed', channel);
      pages.unsubscribed(subscription);
    });
  }

  async function addChannel(name: string, type: string, config: object) {
    const input = NewChannel.parse({ name, type, config });

    return (await operate(db, (tx) => createChannels(tx, keyring, [input])))[0].id;
  }

  // Each channel costs time, so a seed with other things to try has fewer.
  for (const name of ['ops', 'team', 'spare'].slice(0, features.size > 0 ? 1 : random.between(2, 3))) {
    const id = await addChannel(name, 'webhook', {
      url: receivers.add(name, (request) => pages.received(request)),
    });
    await subscribe(name, id);
    if (random.chance(0.4)) context.nowAndThen(15 * SECOND, () => subscribe(name, id));
  }
  if (!features.has('pager')) return;
  const url = receivers.add('pager', (request) => incidents.received(request), PASSING_FAILURES);
  const channelId = await addChannel('pager', 'pagerduty', { url, routingKey: 'k'.repeat(32) });
  const input = NewSubscription.parse({ channelId, events: ['agent.offline', 'agent.online'] });
  await operate(db, (tx) => createSubscriptions(tx, [input]));
}
