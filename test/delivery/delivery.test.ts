import { Webhook } from 'standardwebhooks';
import { describe, expect, it } from 'vitest';
import { signWebhook } from '../../src/delivery/channels/webhook.js';
import { HOUR, SECOND } from '../../src/support/time.js';
import { ENGINES, failWrites } from '../helpers/databases.js';
import { pager } from '../helpers/people.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

it("signs the Standard Webhooks project's test vector", () => {
  expect(
    signWebhook(
      'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw',
      'msg_p5jXN8AQM9LWM0D4loKWxJek',
      '1614265330',
      '{"test": 2432232314}',
    ),
  ).toBe('v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=');
});

describe.each(ENGINES)('delivery on %s', (engine) => {
  it('sends a webhook that the standardwebhooks package verifies', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a', { name: 'Größe "1" 🚨', labels: { zone: 'b' } });
    await world.run(91 * SECOND);
    const [{ body, headers }] = hook.accepted;
    const signed = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, String(value)]));
    expect(new Webhook(hook.secret).verify(body, signed)).toMatchObject({
      type: 'agent.offline',
      timestamp: '2030-01-01T00:01:31.000Z',
      data: {
        project: 'default',
        episodes: [{ agentId: 'a', agentName: 'Größe "1" 🚨', labels: { zone: 'b' } }],
      },
    });
  });

  it('retries for hours with the same key and body, then delivers everything in order', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const other = await world.webhook('other');
    hook.respond = answering(503);
    const token = await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.ping(token);
    for (let hours = 0; hours < 24; hours++) await world.run(HOUR);
    await world.restart();
    const expected = ['agent.offline a', 'agent.online a', 'agent.offline a'];
    expect(other.events).toEqual(expected);
    expect(
      new Set(hook.requests.map(({ headers, body }) => `${String(headers['webhook-id'])} ${body}`)).size,
    ).toBe(1);
    const oldest = (await world.list(`/deliveries?status=pending`)).at(-1);
    expect(oldest).toMatchObject({ channelName: 'ops', attempts: 25, lastError: 'HTTP 503' });
    expect(await world.list(`/deliveries/${oldest.id}/attempts`)).toHaveLength(20);

    hook.respond = answering(204);
    await world.run(30 * SECOND);
    expect(hook.events).toEqual(expected);
    expect(await world.list('/deliveries?status=pending')).toEqual([]);
  });

  it('waits as long as Retry-After says', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(429, { 'retry-after': '120' });
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.run(119 * SECOND);
    expect(hook.requests).toHaveLength(1);
    await world.run(SECOND);
    expect(hook.requests).toHaveLength(2);
  });

  it('lets other outages pass a message that the receiver rejects, but not its own end', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = (request, response) =>
      response
        .writeHead(request.body.includes('"bad"') && request.json.type === 'agent.offline' ? 400 : 200)
        .end();
    const token = await world.liveAgent('bad', { graceSeconds: 0 });
    await world.liveAgent('good');
    await world.run(80 * SECOND);
    await world.ping(token);
    await world.run(11 * SECOND);
    expect(hook.events).toEqual(['agent.offline good']);
    hook.respond = answering(200);
    await world.run(10 * SECOND);
    expect(hook.events).toEqual(['agent.offline good', 'agent.offline bad', 'agent.online bad']);
  });

  it('lets the next outage of an agent pass its rejected recovery, which then waits until that is over', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a');
    await world.run(91 * SECOND);
    hook.respond = (request, response) =>
      response.writeHead(request.json.type === 'agent.online' ? 400 : 200).end();
    await world.ping(token);
    await world.run(91 * SECOND);
    hook.respond = answering(200);
    await world.run(600 * SECOND);
    expect(hook.events).toEqual(['agent.offline a', 'agent.offline a']);
    expect(await world.api('GET', `/channels/${hook.channelId}`)).toMatchObject({ lastError: null });
    expect((await world.request('GET', '/api/v1/system')).json.oldestPendingAt).toBeNull();
    await world.ping(token);
    await world.run();
    expect(hook.events.slice(2)).toEqual(['agent.online a', 'agent.online a']);
  });

  it('keeps requests under 100 kB when agents have many labels', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const labels = Object.fromEntries(
      Array.from({ length: 16 }, (_value, at) => [`l${at}`, 'x'.repeat(100)]),
    );
    await world.liveFleet('w', 100, { labels });
    await world.run(91 * SECOND);
    expect(hook.events).toHaveLength(100);
    expect(Math.max(...hook.requests.map(({ body }) => body.length))).toBeLessThan(100_000);
  });

  it('loses neither of two changes made to a channel at once', async () => {
    const world = await startWorld(engine);
    const [{ channelId }, other] = [await world.webhook(), await world.webhook('other')];
    const path = `/channels/${channelId}`;
    await Promise.all([
      world.api('PATCH', path, { name: 'new' }),
      world.api('PATCH', path, { config: { url: other.url } }),
    ]);
    expect(await world.api('GET', path)).toMatchObject({ name: 'new', target: new URL(other.url).host });
    await expect(world.api('PATCH', path, { name: 'other' })).rejects.toThrow(/409/);
  });

  it('sends a stored secret to no new address, and removes a setting given as null', async () => {
    const world = await startWorld(engine);
    const { channelId } = await pager(world);
    const change = (config: object) => world.api('PATCH', `/channels/${channelId}`, { config });
    await expect(change({ url: (await startReceiver()).url })).rejects.toThrow(
      /config.routingKey: must be given again/,
    );
    expect(await change({ url: null, routingKey: 'S'.repeat(32) })).toMatchObject({
      target: expect.stringContaining('pagerduty.com'),
    });
  });

  it('sends an end to exactly the channels that heard of the outage', async () => {
    const world = await startWorld(engine);
    const early = await world.webhook('early', { events: ['agent.offline'] });
    const token = await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.api('DELETE', `/subscriptions/${early.subscriptionId}`);
    const late = await world.webhook('late');
    await world.ping(token);
    await world.run();
    expect(early.events).toEqual(['agent.offline a', 'agent.online a']);
    expect(late.events).toEqual([]);
  });

  it('selects by label, and sends once when two subscriptions match', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook('b', { selector: { zone: 'b' } });
    await world.api('POST', '/subscriptions', { channelId: hook.channelId, selector: { tier: 'web' } });
    await world.liveAgent('both', { labels: { zone: 'b', tier: 'web' } });
    await world.liveAgent('neither', { labels: { zone: 'a' } });
    await world.run(91 * SECOND);
    expect(hook.events).toEqual(['agent.offline both']);
  });

  it('retries an event that cannot be routed, holding back only its own end', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a', { graceSeconds: 0 });
    await world.liveAgent('b');
    const fix = await failWrites(world.db, 'insert', 'stillhere_deliveries', 'new."episodeSeq" = 1');
    await world.run(80 * SECOND);
    await world.ping(token);
    await world.run(11 * SECOND);
    expect(hook.events).toEqual(['agent.offline b']);
    await fix();
    await world.run(10 * SECOND);
    expect(hook.events).toEqual(['agent.offline b', 'agent.offline a', 'agent.online a']);
  });

  it('does not send again when only the recording of a send failed', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a');
    const fix = await failWrites(world.db, 'insert', 'stillhere_attempts');
    await world.run(91 * SECOND);
    await world.run(60 * SECOND);
    await fix();
    await world.run();
    expect(hook.requests).toHaveLength(1);
    expect(await world.list('/deliveries')).toMatchObject([{ status: 'delivered' }]);
  });

  it('follows no redirect, and sends the backlog to a corrected URL with the same secret', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const elsewhere = await startReceiver();
    hook.respond = answering(307, { location: elsewhere.url });
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    expect(elsewhere.requests).toEqual([]);
    await world.api('PATCH', `/channels/${hook.channelId}`, { config: { url: elsewhere.url } });
    await world.run();
    const [{ headers, body }] = elsewhere.accepted;
    expect(headers['webhook-signature']).toBe(
      signWebhook(hook.secret, String(headers['webhook-id']), String(headers['webhook-timestamp']), body),
    );
  });

  it("keeps a channel's URL and secret out of the API, the database and the log", async () => {
    const world = await startWorld(engine);
    const receiver = await startReceiver();
    receiver.respond = (_request, response) => response.destroy();
    const config = { url: `${receiver.url.replace('//', '//user:hunter2%@')}/hunter2` };
    const { id, secret } = await world.api('POST', '/channels', { name: 'ops', type: 'webhook', config });
    await world.api('POST', '/subscriptions', { channelId: id });
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    expect(receiver.requests[0].headers.authorization).toBe(`Basic ${btoa('user:hunter2%')}`);
    const visible = JSON.stringify([
      await world.api('POST', `/channels/${id}/test`),
      await world.list('/channels'),
      await world.list('/deliveries'),
      await world.list('/audit'),
      await world.db.query.selectFrom('stillhere_channels').selectAll().execute(),
      world.logged,
    ]);
    expect(visible).toContain('Could not send');
    expect(visible).not.toContain('hunter2');
    expect(visible).not.toContain(secret);
  });
});
