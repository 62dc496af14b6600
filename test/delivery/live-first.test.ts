import { describe, expect, it } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { answering } from '../helpers/receiver.js';
import { startWorld, type World } from '../helpers/world.js';

async function addJob(world: World, id: string): Promise<string> {
  return (await world.api('POST', '/agents', { id, timeoutSeconds: DAY / SECOND })).token;
}

async function flap(world: World, token: string, times: number) {
  for (let time = 0; time < times; time++) {
    for (const suffix of ['/3', '']) {
      await world.ping(token + suffix);
      await world.run(12 * SECOND);
    }
  }
}

describe.each(ENGINES)('live news goes first on %s', (engine) => {
  it('tells people of the live outage, and then of all the finished ones in one message', async () => {
    const world = await startWorld(engine);
    const [room, phone] = [await chat(world), await pager(world)];
    room.respond = phone.respond = answering(503);
    await flap(world, await addJob(world, 'backup'), 6);
    await world.ping(`${await addJob(world, 'db')}/7`);
    await world.run(SECOND);
    room.respond = phone.respond = answering(200);
    await live(world, 5);
    expect(phone.titles()).toEqual(['db failed', 'Already over: backup failed 6 times', 'resolve']);
    expect(phone.accepted.map(({ json }) => json.payload?.severity)).toEqual([
      'critical',
      'warning',
      undefined,
    ]);
    expect(phone.incidents()).toBe(2);
    expect(room.texts()).toEqual([
      expect.stringContaining('db failed'),
      expect.stringContaining('backup failed: Exit code 3.'),
    ]);
    expect(await world.list('/deliveries?status=pending')).toEqual([]);
  });

  it('repeats and resolves an opening that may have arrived', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    phone.respond = answering(504);
    await flap(world, await addJob(world, 'backup'), 1);
    phone.respond = answering(202);
    await world.run(MINUTE);
    expect(phone.titles()).toEqual(['backup failed', 'resolve']);
    expect(new Set(phone.requests.map(({ json }) => json.dedup_key)).size).toBe(1);
  });

  it("sends a webhook a live opening ahead of another agent's backlog, which keeps its order", async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(503);
    await flap(world, await addJob(world, 'backup'), 3);
    await world.ping(`${await addJob(world, 'db')}/7`);
    hook.respond = answering(200);
    await world.run(MINUTE);
    const pair = ['agent.offline backup', 'agent.online backup'];
    expect(hook.events).toEqual([pair[0], 'agent.offline db', pair[1], ...pair, ...pair]);
  });

  it('tries a new page before any of the ends that a receiver keeps rejecting', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = ({ json }, response) => response.writeHead(json.type === 'agent.online' ? 422 : 200).end();
    for (const id of ['a', 'b', 'c', 'd']) await flap(world, await addJob(world, id), 1);
    await world.ping(`${await addJob(world, 'db')}/7`);
    hook.requests.length = 0;
    await world.run(MINUTE);
    expect(hook.requests.map(({ json }) => json.type)).toEqual([
      'agent.offline',
      ...Array(4).fill('agent.online'),
    ]);
  });

  it('splits a batch that is too large, and one that holds an opening which is rejected', async () => {
    const world = await startWorld(engine);
    const [small, picky] = [await world.webhook('small'), await world.webhook('picky')];
    small.respond = ({ body }, response) => response.writeHead(body.length > 16_000 ? 413 : 200).end();
    picky.respond = ({ body }, response) => response.writeHead(body.includes('"w-7"') ? 400 : 200).end();
    const beat = await world.liveFleet('w', 100);
    await world.run(91 * SECOND);
    await beat();
    await world.run();
    expect([new Set(small.events).size, small.events.length]).toEqual([200, 200]);
    expect([new Set(picky.events).size, picky.events.length]).toEqual([198, 198]);
    expect(await world.api('GET', `/channels/${small.channelId}`)).toMatchObject({ lastError: null });
  });

  it('splits a batch that is too large even after an attempt that got no answer', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(502);
    await world.liveFleet('w', 10);
    await world.run(91 * SECOND);
    hook.respond = ({ json }, response) =>
      response.writeHead(json.data.episodes.length > 5 ? 413 : 200).end();
    await world.run(SECOND);
    expect(hook.events).toHaveLength(10);
  });

  it('retries slowly at a receiver that rejects everything, and holds back only the end of an agent that is down again', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const beat = await world.liveFleet('w', 60);
    await world.run(91 * SECOND);
    hook.respond = answering(422);
    await beat();
    await live(world, 5);
    expect(hook.requests.length).toBeLessThanOrEqual(16);
    await world.pass(60 * SECOND);
    await beat(1);
    hook.respond = answering(200);
    await world.run(31 * SECOND);
    expect(hook.events.slice(60, 61)).toEqual(['agent.offline w-0']);
    expect(hook.events.slice(61).toSorted()).toEqual(
      Array.from({ length: 59 }, (_value, at) => `agent.online w-${at + 1}`).toSorted(),
    );
  });

  it('lets live pages pass an end that is answered with 500', async () => {
    const world = await startWorld(engine);
    const [hook, phone] = [await world.webhook(), await pager(world)];
    hook.respond = phone.respond = ({ body }, response) =>
      response.writeHead(/agent.online|"resolve"/.test(body) ? 500 : 200).end();
    const backup = await addJob(world, 'backup');
    await flap(world, backup, 1);
    for (const token of [await addJob(world, 'db'), backup]) {
      await world.ping(`${token}/7`);
      await world.run(30 * SECOND);
    }
    expect(hook.events).toEqual(['agent.offline backup', 'agent.offline db', 'agent.offline backup']);
    expect(phone.titles()).toEqual(['backup failed', 'db failed', 'backup failed']);
  });

  it("takes a live opening's own backlog past that of others", async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(503);
    await flap(world, await addJob(world, 'backup'), 3);
    const db = await addJob(world, 'db');
    await flap(world, db, 1);
    await world.ping(`${db}/7`);
    hook.respond = answering(200);
    await world.run(MINUTE);
    expect(hook.events.slice(1, 5)).toEqual([
      'agent.offline db',
      'agent.online db',
      'agent.offline db',
      'agent.online backup',
    ]);
  });

  it('says nothing is over of a job that is down and silenced', async () => {
    const world = await startWorld(engine);
    const room = await chat(world);
    room.respond = answering(503);
    await flap(world, await addJob(world, 'other'), 1);
    const { token } = await world.api('POST', '/agents', {
      id: 'job',
      timeoutSeconds: 3600,
      stableSeconds: 600,
    });
    await world.ping(`${await addJob(world, 'db')}/7`);
    await flap(world, token, 1);
    await world.ping(`${token}/4`);
    await world.run(SECOND);
    await world.api('POST', '/silences', { selector: {}, reason: 'work', durationSeconds: 3600 });
    await world.run(SECOND);
    room.respond = answering(200);
    for (const ms of [MINUTE, SECOND, SECOND]) await world.run(ms);
    expect(room.accepted.map(({ json }) => json.text)).toEqual(['db failed', 'Already over: other failed']);
  });

  it('lets other pages pass one that PagerDuty refuses', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    phone.respond = ({ body }, response) => response.writeHead(body.includes('odd') ? 400 : 202).end();
    for (const id of ['odd', 'db']) {
      await world.ping(`${await addJob(world, id)}/${id.length}`);
      await world.run(SECOND);
    }
    expect(phone.titles()).toEqual(['db failed']);
    expect(await world.api('GET', `/channels/${phone.channelId}`)).toMatchObject({
      brokenAt: null,
      lastError: 'HTTP 400',
    });
  });

  it('never gives one batch two severities', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook('ops', { severity: 'info' });
    await world.api('POST', '/subscriptions', { channelId: hook.channelId, selector: { tier: 'prod' } });
    await world.liveAgent('dev');
    await world.liveAgent('prod', { labels: { tier: 'prod' } });
    await world.run(91 * SECOND);
    expect(hook.accepted.map(({ json }) => [json.data.severity, json.data.episodes.length])).toEqual([
      ['info', 1],
      ['critical', 1],
    ]);
  });
});

it('names every failure of a large catch-up, a minute apart', async () => {
  const world = await startWorld('sqlite');
  const room = await chat(world);
  const token = await addJob(world, 'job');
  for (let code = 1; code <= 40; code++)
    for (const suffix of [`/${code}`, '']) await world.ping(token + suffix);
  await live(world, 10);
  expect(room.accepted).toHaveLength(1);
  for (let minute = 0; minute < 3; minute++) await world.run(MINUTE);
  expect([
    room.accepted.length,
    new Set(
      room
        .texts()
        .join()
        .match(/Exit code \d+/g),
    ).size,
  ]).toEqual([3, 40]);
  expect(await world.list('/deliveries?status=pending')).toEqual([]);
});

it('pages nobody for an outage whose end is recorded and has not been routed yet', async () => {
  const world = await startWorld('sqlite');
  const phone = await pager(world);
  const token = await addJob(world, 'job');
  await world.ping(`${token}/3`);
  await world.replica.route();
  await world.ping(token);
  await world.replica.sweep();
  await world.replica.deliver();
  await world.run();
  expect(phone.titles()).toEqual(['Already over: job failed', 'resolve']);
});

it('names nobody as down whose return is recorded and has not been routed yet', async () => {
  const world = await startWorld('sqlite');
  const phone = await pager(world);
  const beat = await world.liveFleet('web', 3, { labels: { zone: 'b' } });
  await world.pass(2 * MINUTE);
  await world.replica.sweep();
  await world.replica.route();
  await beat(0, 1);
  await world.replica.sweep();
  await world.replica.deliver();
  expect(phone.accepted.map(({ body }) => body).join()).toMatch(/1 already came back.*Down: web-1, web-2\./);
});
