import { freePort } from '../helpers/net/ports.js';
import { type FakedType, startFake } from '../helpers/net/service-fakes.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import type { World } from '../helpers/world.js';
import { LAB } from './people.js';

/** Each team's agents have its label and a PagerDuty of their own, so that one story does not blur another. */
const TEAMS = ['db', 'cache', 'rack', 'edge', 'patch', 'site', 'batch', 'jobs', 'late'] as const;

async function subscribed(world: World, name: string, type: FakedType, subscription?: object) {
  const fake = await startFake(type);
  const { id } = await world.api('POST', '/channels', { name, type, config: fake.config });
  if (subscription) await world.api('POST', '/subscriptions', { channelId: id, ...subscription });
  return Object.assign(fake, { channelId: id });
}

/** The second project's only channel, which its first page will break. */
async function goneWebhook(world: World) {
  const receiver = await startReceiver();
  receiver.respond = answering(410);
  const channel = { name: 'gone', type: 'webhook', config: { url: receiver.url } };
  const { id } = (await world.request('POST', `${LAB}/channels`, channel)).json;
  await world.request('POST', `${LAB}/subscriptions`, { channelId: id });
  return Object.assign(receiver, { channelId: id });
}

/** Has receivers answer 503 until the returned function is called. */
export function takeDown(...receivers: Awaited<ReturnType<typeof startReceiver>>[]) {
  const working = receivers.map(({ respond }) => respond);
  for (const receiver of receivers) receiver.respond = answering(503);
  return () => receivers.forEach((receiver, at) => (receiver.respond = working[at]));
}

/** Makes a channel of every type, and subscriptions of every shape. */
export async function addChannels(world: World) {
  const pagers: Record<string, Awaited<ReturnType<typeof subscribed>>> = {};
  for (const team of TEAMS) {
    pagers[team] = await subscribed(world, `${team}-pager`, 'pagerduty', {
      selector: { team },
      ...(['db', 'cache'].includes(team) && { severity: 'error', remindSeconds: 900 }),
    });
  }
  const chats = [await subscribed(world, 'slack', 'slack', { selector: { team: 'db' } })];
  for (const type of ['discord', 'telegram', 'teams', 'apprise'] as const)
    chats.push(await subscribed(world, type, type));

  const { url } = await startReceiver();
  const mail = { host: '127.0.0.1', port: await freePort(), from: 'a@example.com', to: 'b@example.com' };
  for (const [type, config] of Object.entries({
    ntfy: { url, topic: 'ops', token: 'tk_secret' },
    alertmanager: { url },
    email: { ...mail, username: 'stillhere', password: 'the password for mail' },
  }))
    await world.api('POST', '/channels', { name: type, type, config });

  return {
    pagers,
    chats,
    gone: await goneWebhook(world),
    ops: await world.webhook('ops'),
    lateHook: await world.webhook('late-hook', { selector: { team: 'late' } }),
    notices: await world.webhook('notices', { events: ['server.gap', 'rule.tripped'], severity: 'info' }),
  };
}
