import { describe, expect, it } from 'vitest';
import { typeOf } from '../../src/delivery/channel-store.js';
import { CHANNEL_TYPES } from '../../src/delivery/channels/index.js';
import { SECOND } from '../../src/support/time.js';
import { HOSTILE, longest, outage, sender } from '../helpers/messages.js';
import {
  BOT_TOKEN,
  FAKED_TYPES,
  type FakedType,
  ROUTING_KEY,
  startFake,
} from '../helpers/net/service-fakes.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

async function resultWhen(
  type: FakedType,
  status: number,
  body = {},
  headers = {},
  message = outage('first'),
) {
  const fake = await startFake(type);
  fake.respond = (_request, response) => response.writeHead(status, headers).end(JSON.stringify(body));
  return sender(type, fake.config)(message);
}

async function startChannel(type: FakedType) {
  const world = await startWorld('sqlite');
  const fake = await startFake(type);
  const { id } = await world.api('POST', '/channels', { name: 'ops', type, config: fake.config });
  await world.api('POST', '/subscriptions', { channelId: id });
  return { world, fake, id };
}

describe.each(FAKED_TYPES)('%s', (type) => {
  it.each([HOSTILE, '🚨', 'a🚨', '&', '"', '*', '{', '界'])(
    'takes the longest message made of %s',
    async (filler) => {
      const fake = await startFake(type);
      const message = longest(filler);
      expect(await sender(type, fake.config)(message)).toMatchObject({ outcome: 'delivered' });
      for (const part of [' is down', 'Silent since 03:12.', message.url])
        expect(fake.accepted[0].body).toContain(part);
    },
  );

  it('takes a notice that has no text', async () => {
    const notice = outage('first', { event: 'server.gap', thread: null, lines: [''] });
    expect(await sender(type, (await startFake(type)).config)(notice)).toMatchObject({
      outcome: 'delivered',
    });
  });

  it('is retried when busy, and broken when denied, without quoting the reply', async () => {
    expect(await resultWhen(type, 503)).toMatchObject({ outcome: 'unavailable', error: 'HTTP 503' });
    expect(await resultWhen(type, 429, {}, { 'retry-after': '7' })).toMatchObject({
      outcome: 'unavailable',
      retryAfterMs: 7000,
    });
    const denied = await resultWhen(type, 403, { description: 'Secret', message: 'Secret' });
    expect(denied.outcome).toBe('broken');
    expect(JSON.stringify(denied)).not.toContain('Secret');
  });
});

it.each([
  ['pagerduty', 400, { errors: ["'payload.summary' is too long"] }, { outcome: 'rejected' }],
  ['pagerduty', 400, { message: 'Invalid routing key' }, { outcome: 'broken' }],
  ['teams', 400, { error: { code: 'InvalidRequestContent' } }, { outcome: 'rejected' }],
  ['teams', 400, { error: { code: 'WorkflowTriggerIsNotEnabled' } }, { outcome: 'broken' }],
  ['pagerduty', 429, {}, { outcome: 'unavailable', retryAfterMs: 30_000 }],
  ['slack', 400, {}, { outcome: 'rejected' }],
  ['slack', 410, {}, { outcome: 'broken' }],
  ['discord', 404, { code: 10_015 }, { outcome: 'broken', stopTrying: true }],
  ['discord', 400, { code: 220_001 }, { outcome: 'broken' }],
  ['discord', 400, { code: 200_000 }, { outcome: 'rejected' }],
  ['discord', 429, { retry_after: 1.25 }, { outcome: 'unavailable', retryAfterMs: 1250 }],
  ['telegram', 400, { description: 'Bad Request: chat not found' }, { outcome: 'broken' }],
  ['telegram', 400, { description: 'Bad Request: message is too long' }, { outcome: 'rejected' }],
  ['telegram', 429, { parameters: { retry_after: 9 } }, { outcome: 'unavailable', retryAfterMs: 9000 }],
  ['teams', 404, {}, { outcome: 'broken' }],
  ['apprise', 204, {}, { outcome: 'broken' }],
  ['apprise', 404, {}, { outcome: 'unavailable' }],
] as const)('%s answering %i %j gives %j', async (type, status, body, expected) => {
  expect(await resultWhen(type, status, body)).toMatchObject(expected);
});

it('opens one PagerDuty incident for an outage and resolves it, and leaves none open after a test', async () => {
  const { world, fake, id } = await startChannel('pagerduty');
  await world.api('POST', `/channels/${id}/test`);
  const token = await world.liveAgent('a');
  await world.run(91 * SECOND);
  await world.ping(token);
  await world.run(20 * SECOND);
  const events = fake.accepted.map(({ json }) => json);
  expect(events).toMatchObject([
    { event_action: 'trigger', payload: { severity: 'info' } },
    { event_action: 'resolve', dedup_key: events[0].dedup_key },
    { event_action: 'trigger', payload: { severity: 'critical', summary: 'a is down' } },
    { event_action: 'resolve', dedup_key: events[2].dedup_key },
  ]);
});

it('follows a Telegram group to its new id', async () => {
  const { world, fake } = await startChannel('telegram');
  const moved = JSON.stringify({ ok: false, parameters: { migrate_to_chat_id: -1_001_234_567_890 } });
  fake.respond = ({ json }, response) =>
    json.chat_id === '-42' ? response.writeHead(400).end(moved) : response.end();
  await world.liveAgent('a');
  await world.run(91 * SECOND);
  await world.run(5 * SECOND);
  expect(fake.accepted.map(({ json }) => json.chat_id)).toEqual(['-1001234567890']);
});

it("escapes Discord's Markdown, names itself as a bot, and waits for an empty bucket", async () => {
  const fake = await startFake('discord');
  fake.respond = answering(200, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset-after': '1.5' });
  const message = outage('first', { title: '*a* <@1> [b](http://c)\\', lines: ['# web-1', '1. ||x||'] });
  expect(await sender('discord', fake.config)(message)).toEqual({ outcome: 'delivered', retryAfterMs: 1500 });
  const [{ json, headers }] = fake.accepted;
  expect(json.content.split('\n').slice(0, 3)).toEqual([
    String.raw`**\*a\* \<\@1\> \[b\](http\://c)\\**`,
    String.raw`\# web-1`,
    String.raw`1\. \|\|x\|\|`,
  ]);
  expect(headers['user-agent']).toMatch(/^DiscordBot \(http\S+, [\d.]+\)/);
});

it('soon stops repeating what Apprise could send to only some destinations', async () => {
  const server = await startReceiver();
  server.respond = (_request, response) => response.writeHead(424).end();
  const send = sender('apprise', { ...(await startFake('apprise')).config, url: server.url });
  expect(await send(outage('first'), 3)).toMatchObject({ outcome: 'unavailable' });
  expect(await send(outage('first'), 4)).toMatchObject({ outcome: 'broken' });
});

it("tells ntfy's daily quota from its rate", async () => {
  const server = await startReceiver();
  const send = sender('ntfy', { url: server.url, topic: 't' });
  server.respond = (_request, response) => response.writeHead(429).end('{"code":42901}');
  expect(await send()).toMatchObject({ outcome: 'unavailable', retryAfterMs: 5000 });
  server.respond = (_request, response) => response.writeHead(429).end('{"code":42908}');
  expect(await send()).toMatchObject({ outcome: 'broken' });
});

describe('settings', () => {
  const mail = { host: 'localhost', from: 'a@localhost', to: 'b@localhost' };

  it.each([
    ['pagerduty', { routingKey: ROUTING_KEY }, 'events.pagerduty.com'],
    ['pagerduty', { routingKey: ROUTING_KEY, region: 'eu' }, 'events.eu.pagerduty.com'],
    ['telegram', { botToken: BOT_TOKEN, chatId: -42, topicId: '7' }, 'api.telegram.org'],
    ['ntfy', { topic: 'Secret' }, 'ntfy.sh'],
    ['email', { ...mail, port: '25' }, 'b@localhost'],
    ['alertmanager', { url: 'http://user:Secret@localhost:9093' }, 'localhost:9093'],
  ])('of %s survive being stored, and show no secret in the target', (type, given, target) => {
    const channel = typeOf({ type });
    const config = channel.config.parse(given);
    expect(channel.config.parse(JSON.parse(JSON.stringify(config)))).toEqual(config);
    expect(channel.target(config)).toBe(target);
  });

  it.each([
    ['slack', { url: 'https://hooks.slack.com/triggers/1' }, 'url'],
    ['ntfy', { url: 'http://localhost/topic', topic: 'topic' }, 'url'],
    ['telegram', { botToken: '1:a/../b', chatId: '1' }, 'botToken'],
    ['telegram', { botToken: BOT_TOKEN }, 'chatId'],
    ['email', { ...mail, to: 'a@localhost\r\nBcc: b@localhost' }, 'to'],
    ['email', { ...mail, port: 'smtp' }, 'port'],
    ['email', { ...mail, username: 'me' }, 'password'],
  ])('of %s refuse %j', (type, given, field) => {
    expect(
      typeOf({ type })
        .config.safeParse(given)
        .error?.issues.map(({ path }) => path),
    ).toEqual([[field]]);
  });

  it('are described in the OpenAPI document, with the secret ones marked', async () => {
    const world = await startWorld('sqlite');
    const { paths } = (await world.request('GET', '/api/v1/openapi.json')).json;
    const { schema } =
      paths['/api/v1/projects/{project}/channels'].post.requestBody.content['application/json'];
    const variants = schema.oneOf ?? schema.anyOf;
    expect(variants).toHaveLength(Object.keys(CHANNEL_TYPES).length);
    for (const { properties } of variants) {
      const fields = Object.values<{ description?: string; writeOnly?: boolean }>(
        properties.config.properties,
      );
      expect(fields.filter((field) => !field.description)).toEqual([]);
      expect(fields.some((field) => field.writeOnly)).toBe(true);
    }
  });
});
