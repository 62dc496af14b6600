import { SECOND } from '../../src/support/time.js';
import { answering, startReceiver } from './receiver.js';
import type { World } from './world.js';

/** A subscribed PagerDuty channel on a loopback receiver, and what it has been told. */
export async function pager(world: World, name = 'pager', subscription = {}) {
  const receiver = await startReceiver();
  receiver.respond = answering(202);
  const config = { routingKey: 'R'.repeat(32), url: receiver.url };
  const { id } = await world.api('POST', '/channels', { name, type: 'pagerduty', config });
  await world.api('POST', '/subscriptions', { channelId: id, ...subscription });
  return Object.assign(receiver, {
    channelId: id,
    titles: () => receiver.accepted.map(({ json }) => json.payload?.summary ?? json.event_action),
    incidents: () => new Set(receiver.accepted.map(({ json }) => json.dedup_key)).size,
  });
}

/** A subscribed Slack channel, whose messages are kept whole as text. */
export async function chat(world: World, name = 'chat', subscription = {}) {
  const receiver = await startReceiver();
  receiver.respond = (_request, response) => response.end('ok');
  const { id } = await world.api('POST', '/channels', { name, type: 'slack', config: { url: receiver.url } });
  await world.api('POST', '/subscriptions', { channelId: id, ...subscription });
  return Object.assign(receiver, { channelId: id, texts: () => receiver.accepted.map(({ body }) => body) });
}

/** Runs the world a second at a time, as its loops would. */
export async function live(
  world: World,
  seconds: number,
  each = async (_second: number): Promise<unknown> => undefined,
) {
  for (let second = 0; second < seconds; second++) {
    await each(second);
    await world.run(SECOND);
  }
}
