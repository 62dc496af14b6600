import { describe, expect, it, vi } from 'vitest';
import { pagerduty } from '../../src/delivery/channels/pagerduty.js';
import type { Message } from '../../src/delivery/messages/message.js';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { live, pager } from '../helpers/people.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

it('does not count a catch-up as refused when PagerDuty takes its trigger and then no connection', async () => {
  const message: Message = {
    key: 'msg_1',
    event: 'agent.catch_up',
    severity: 'warning',
    timestamp: '2030-01-01T00:00:00.000Z',
    project: 'default',
    title: 'Already over: a was down',
    lines: [],
    url: 'http://stillhere.test',
    thread: null,
    episodes: [],
    data: {},
  };
  const result = await pagerduty.send(
    message,
    { routingKey: 'R'.repeat(32), region: 'us' },
    {
      async post({ body }) {
        if (body.includes('"trigger"')) return { status: 202 };
        throw Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });
      },
      async mail() {},
    },
  );
  expect(result).toEqual({ outcome: 'unavailable', error: 'Could not send: ECONNREFUSED' });
});

describe.each(ENGINES)('a message that could be stuck, on %s', (engine) => {
  it('is halved if it is too large, even though an earlier try had no clear answer', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(504);
    await world.liveFleet('w', 2);
    await world.run(91 * SECOND);
    hook.respond = ({ json }, response) =>
      response.writeHead(json.data.episodes.length > 1 ? 413 : 200).end();
    await live(world, 5);
    expect(hook.events).toEqual(['agent.offline w-0', 'agent.offline w-1']);
  });

  it('keeps its key if it may have arrived, even though an earlier refusal was recorded twice', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const write = world.db.write.bind(world.db);
    const statuses = [503, 504, 400];
    hook.respond = (_request, response) => {
      if (hook.requests.length === 1)
        vi.spyOn(world.db, 'write').mockImplementationOnce(async (work) => {
          await write(work);
          throw new Error('The answer to the commit was lost.');
        });
      response.writeHead(statuses.shift() ?? 200).end();
    };
    await world.liveFleet('w', 2);
    await world.run(91 * SECOND);
    await live(world, 30);
    expect(hook.events).toEqual(['agent.offline w-0', 'agent.offline w-1']);
    expect(new Set(hook.requests.map(({ headers }) => headers['webhook-id'])).size).toBe(1);
  });

  it('has its live half sent ahead of the backlog, if it is rejected for its other half', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(503);
    const token = await world.liveAgent('job', { timeoutSeconds: 3600 });
    await world.liveFleet('w', 2);
    for (const suffix of ['/fail', '', '/fail', '', '/fail', '']) {
      await world.ping(token + suffix);
      await world.run(SECOND);
    }
    await world.run(85 * SECOND);
    hook.respond = ({ body }, response) => response.writeHead(body.includes('"w-0"') ? 422 : 200).end();
    await live(world, 31);
    expect(hook.events.slice(0, 3)).toEqual(['agent.offline job', 'agent.offline w-1', 'agent.online job']);
  });

  it('lets a live page pass when PagerDuty rejects the resolve of a catch-up', async () => {
    const world = await startWorld(engine);
    const paged = await pager(world);
    paged.respond = answering(503);
    const token = await world.liveAgent('early', { graceSeconds: 0 });
    const late = await world.liveAgent('late', { timeoutSeconds: 3600 });
    await world.run(61 * SECOND);
    await world.ping(token);
    paged.respond = ({ json }, response) =>
      response.writeHead(json.event_action === 'resolve' ? 400 : 202).end();
    await live(world, 10);
    await world.ping(`${late}/fail`);
    await world.run(SECOND);
    expect(paged.titles()).toContain('late failed');

    paged.respond = answering(202);
    await live(world, 20);
    const [catchUp] = paged.accepted;
    expect(catchUp?.json.payload.summary).toBe('Already over: early was down');
    const resolves = paged.accepted.filter(({ json }) => json.event_action === 'resolve');
    expect(resolves.map(({ json }) => json.dedup_key)).toEqual([catchUp?.json.dedup_key]);
  });

  it('reaches the new address if its channel is repointed while it is on its way', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const next = await startReceiver();
    hook.respond = async (_request, response) => {
      hook.respond = answering(200);
      await world.api('PATCH', `/channels/${hook.channelId}`, { config: { url: next.url } });
      response.end();
    };
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await live(world, 25);
    expect(hook.events).toEqual(['agent.offline a', 'channel.closed a']);
    expect(next.events).toEqual(['agent.offline a']);
  });

  it('is resolved when its channel is removed, if it is a catch-up that PagerDuty still has open', async () => {
    const world = await startWorld(engine);
    const paged = await pager(world);
    paged.respond = answering(503);
    const token = await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.ping(token);
    paged.respond = ({ json }, response) =>
      response.writeHead(json.event_action === 'resolve' ? 503 : 202).end();
    await world.run(SECOND);
    paged.respond = answering(202);
    await world.api('DELETE', `/channels/${paged.channelId}`);
    await live(world, 2);
    expect(paged.titles()).toEqual(['Already over: a was down', 'resolve']);
    expect(paged.incidents()).toBe(1);
  });

  it("gives up the other agents' ends when one of its agents is down again", async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const beat = await world.liveFleet('w', 2);
    await world.run(91 * SECOND);
    hook.respond = ({ json }, response) => response.writeHead(json.type === 'agent.online' ? 422 : 200).end();
    await beat();
    await world.run(50 * SECOND);
    await beat(1);
    await world.run(41 * SECOND);
    hook.respond = answering(200);
    await world.run(30 * SECOND);
    await world.run(SECOND);
    expect(hook.events.slice(2)).toEqual(['agent.offline w-0', 'agent.online w-1']);

    await beat();
    await live(world, 2);
    expect(hook.events.slice(4)).toEqual(['agent.online w-0', 'agent.online w-0']);
  });
});
