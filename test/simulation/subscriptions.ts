import type { Database } from '../../src/db/database.js';
import { DEFAULT_PROJECT } from '../../src/directory/projects.js';
import { createChannel, NewChannel } from '../../src/notifications/channel-store.js';
import {
  createSubscription,
  deleteSubscription,
  NewSubscription,
} from '../../src/notifications/subscriptions.js';
import { SECOND } from '../../src/support/time.js';
import type { Cluster } from './cluster.js';
import { ZONES } from './fleet.js';
import type { Pages } from './model/pages.js';

/** Makes a webhook channel for each receiver, and subscribes and unsubscribes them as the run goes on. */
export async function startSubscriptions(
  { context, keyring, receivers }: Cluster,
  db: Database,
  pages: Pages,
) {
  const { random } = context;

  async function subscribe(channel: string, channelId: string) {
    const selector: Record<string, string> = random.chance(0.6) ? {} : { zone: random.pick(ZONES) };
    const events = ['agent.offline', 'agent.online', ...random.some(['server.gap'])];
    const input = NewSubscription.parse({ channelId, selector, events });
    const { id } = await db.write((tx) => createSubscription(tx, DEFAULT_PROJECT, input));
    context.note('subscribed', `${channel} ${JSON.stringify(selector)}`);
    const subscription = pages.subscribed(channel, selector);
    if (!context.stormy || random.chance(0.6)) return;
    context.spawn(async () => {
      await context.clock.sleep(random.between(0, 25 * SECOND));
      await db.write((tx) => deleteSubscription(tx, DEFAULT_PROJECT, id));
      context.note('unsubscribed', channel);
      pages.unsubscribed(subscription);
    });
  }

  for (const name of receivers.names) {
    const input = NewChannel.parse({
      name,
      type: 'webhook',
      config: { url: `https://receiver.invalid/${name}` },
    });
    const { id } = await db.write((tx) =>
      createChannel(tx, keyring, { project: DEFAULT_PROJECT, trusted: false }, input),
    );
    await subscribe(name, id);
    if (random.chance(0.4)) context.nowAndThen(15 * SECOND, () => subscribe(name, id));
  }
}
