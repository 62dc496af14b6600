import { describe, expect, it } from 'vitest';
import { mostTelling } from '../../src/paging/incidents/silent-together.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { answering } from '../helpers/receiver.js';
import { startWorld, type World } from '../helpers/world.js';

const containing = (...parts: string[]) => parts.map((part) => expect.stringContaining(part));

/** A fleet whose last heartbeats are spread over ten seconds, as those of agents that die together are. */
async function dyingFleet(world: World, prefix: string, count: number, fields = {}) {
  const beat = await world.liveFleet(prefix, count, fields);
  const spread = async () => {
    for (let second = 0; second < 10; second++) {
      await beat((second * count) / 10, ((second + 1) * count) / 10);
      await world.run(SECOND);
    }
  };
  await spread();
  return { beat, spread };
}

describe.each(ENGINES)('incidents on %s', (engine) => {
  it('sends a lone outage at once, with its labels and a link, and then how long it lasted', async () => {
    const world = await startWorld(engine, { publicUrl: 'https://example.com/ops' });
    const [room, phone] = [await chat(world), await pager(world)];
    const token = await world.liveAgent('a', { name: 'Worker A', labels: { zone: 'b' } });
    await world.run(91 * SECOND);
    const [episode] = await world.list('/episodes');
    for (const part of [
      'Worker A is down',
      '2030-01-01 00:00:00 UTC',
      'zone=b',
      `https://example.com/ops/p/default/episodes/${episode.id}`,
    ]) {
      expect(room.texts()).toEqual(containing(part));
    }
    await world.pass(5 * MINUTE);
    await world.ping(token);
    await world.run();
    expect(room.texts()[1]).toMatch(/Worker A is back.*lasted 6 min 30 s/);
    expect(phone.titles()).toEqual([expect.stringContaining('Worker A is down'), 'resolve']);
    expect(phone.accepted[0].json.payload.severity).toBe('critical');
    expect(phone.incidents()).toBe(1);
    expect((await world.list('/notifications')).map((item) => item.title)).toEqual([
      'Worker A is back',
      'Worker A is down',
    ]);
  });

  it.each([20, engine === 'sqlite' ? 5000 : 500])(
    'makes one incident of %i agents, counted in the first page',
    async (count) => {
      const world = await startWorld(engine);
      const [room, phone, hook] = [await chat(world), await pager(world), await world.webhook()];
      await world.liveFleet('safe', 30, { labels: { zone: 'a', env: 'prod' }, timeoutSeconds: DAY / SECOND });
      const { beat } = await dyingFleet(world, 'w', count, { labels: { env: 'prod', zone: 'b' } });
      await world.run(80 * SECOND + 100);
      const [size, fleet] = [count, count + 30].map((each) => each.toLocaleString('en-US'));
      expect(room.texts()).toEqual(
        containing(`${size} of ${fleet} agents silent since 00:00 UTC, all zone=b`),
      );
      await live(world, 20);
      await world.run(40 * SECOND);
      expect(room.texts()).toEqual(containing('w-0, w-1', `${size} agents are down, all zone=b`));

      await beat(2, count);
      await world.run(30 * SECOND);
      await world.run(30 * SECOND);
      expect(room.texts()[2]).toContain('Still missing: w-0, w-1.');
      await beat(0, 2);
      await world.run(SECOND);
      expect(room.texts().slice(3)).toEqual(containing(`All ${size} agents are back`));
      expect([phone.incidents(), phone.titles().indexOf('resolve')]).toEqual([1, 3]);
      expect(new Set(hook.events).size).toBe(2 * count);
      expect(await world.list('/incidents')).toMatchObject([
        { episodeCount: count, openCount: 0, endedAt: expect.any(String) },
      ]);
      expect(await world.list('/notifications')).toHaveLength(2);
      expect(await world.list('/deliveries?status=pending')).toEqual([]);
    },
  );

  it('sends at most three messages when a storm with no grace comes and goes within a minute', async () => {
    const world = await startWorld(engine, { defaults: { timeoutMs: 30 * SECOND, graceMs: 0 } });
    const [room, phone] = [await chat(world), await pager(world)];
    const { beat } = await dyingFleet(world, 'w', 40);
    await world.run(20 * SECOND);
    await live(world, 20);
    for (let back = 10; back <= 40; back += 10) {
      await beat(0, back);
      await live(world, 7);
    }
    expect(room.texts()).toEqual(
      containing('8 of 40 agents silent', '40 agents are down', 'All 40 agents are back'),
    );
    expect(phone.incidents()).toBe(1);
  });

  it.each([
    ['another label, in the very same instant', { zone: 'a' }, 5],
    ['another label, just before', { zone: 'a' }, -1],
    ['the same labels, a little later', { zone: 'b' }, 14],
  ])('names an unrelated agent on its own deadline: %s', async (_name, labels, atSecond) => {
    const world = await startWorld(engine);
    const [room, phone] = [await chat(world), await pager(world)];
    const token = await world.liveAgent('unrelated', { labels });
    const beat = await world.liveFleet('w', 200, { labels: { zone: 'b' } });
    await world.pass(SECOND);
    await live(world, 15, async (second) => {
      if (second < 10) await beat(second * 20, second * 20 + 20);
      if (second === atSecond) await world.ping(token);
    });
    await world.run(74 * SECOND);
    await live(world, atSecond + 2);
    expect(room.texts()).toContainEqual(expect.stringContaining('unrelated is down'));
    await live(world, 15);
    expect(phone.incidents()).toBe(2);
    expect(phone.titles()).toContainEqual(expect.stringContaining('200 agents are down, all zone=b'));
  });

  it('keeps two zones that fail together as one incident, and tells each channel its own count', async () => {
    const world = await startWorld(engine);
    const [all, zoneC] = [
      await pager(world),
      await pager(world, 'c', { selector: { zone: 'c' }, severity: 'warning' }),
    ];
    await world.liveFleet('b', 200, { labels: { zone: 'b' } });
    await world.pass(3 * SECOND);
    await world.liveFleet('c', 15, { labels: { zone: 'c' } });
    await world.run(86 * SECOND);
    await live(world, 12);
    expect(all.titles()).toEqual(containing('215 of 215 agents silent', '215 agents are down'));
    expect(zoneC.titles()).toEqual(containing('15 of 15 agents silent'));
    expect([all.incidents(), zoneC.accepted[0].json.payload.severity]).toEqual([1, 'warning']);
  });

  it.each([0, 60])(
    'is one incident when zones, or the children of a living parent, fall in turn, with a grace of %i',
    async (grace) => {
      const world = await startWorld(engine, {
        defaults: { timeoutMs: 30 * SECOND, graceMs: grace * SECOND },
      });
      const phone = await pager(world);
      const parent = await world.liveAgent('parent');
      for (let agent = 0; agent < 24; agent++) {
        await world.liveAgent(`w-${agent}`, {
          labels: { zone: agent < 12 ? 'a' : 'b' },
          parent: grace > 0 ? 'parent' : null,
        });
        await world.pass(400);
      }
      await world.pass((19 + grace) * SECOND);
      await live(world, 18, () => world.ping(parent));
      expect([phone.incidents(), phone.titles().at(-1)]).toEqual([
        1,
        expect.stringContaining('24 agents are down'),
      ]);
    },
  );

  it('names two deaths soon after a storm, and a slow agent that outlived an outage', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    await world.liveFleet('w', 20, { labels: { zone: 'b' } });
    await world.pass(25 * SECOND);
    await world.liveFleet('db', 2, { labels: { zone: 'db' } });
    await world.pass(80 * SECOND);
    await world.liveAgent('slow', { timeoutSeconds: 270, graceSeconds: 0 });
    for (let rounds = 0; rounds < 28; rounds++) await world.run(10 * SECOND);
    expect(phone.titles()).toEqual(
      containing('20 of 23 agents silent', '2 of 23 agents silent', 'slow is down'),
    );
  });

  it('never tells of a critical outage as an update to a harmless one', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world, 'pager', { severity: 'info' });
    await world.api('POST', '/subscriptions', { channelId: phone.channelId, selector: { tier: 'prod' } });
    const tokens = [await world.liveAgent('dev')];
    await world.pass(3 * SECOND);
    tokens.push(await world.liveAgent('db', { labels: { tier: 'prod' } }));
    await world.pass(86 * SECOND);
    await live(world, 5);
    await Promise.all(tokens.map((token) => world.ping(token)));
    await live(world, 3);
    expect(phone.accepted.map(({ json }) => json.payload?.severity ?? json.event_action)).toEqual([
      'info',
      'critical',
      'resolve',
      'resolve',
    ]);
    expect(phone.incidents()).toBe(2);
  });

  it('neither counts nor waits for an agent whose grace has long to run', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    const token = await world.liveAgent('a');
    await world.liveAgent('patient', { graceSeconds: 3600 });
    await world.run(91 * SECOND);
    await world.ping(token);
    await live(world, 2);
    expect(phone.titles()).toEqual([...containing('a is down'), 'resolve']);
  });

  it('does not resolve while others of the storm are still to be confirmed', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    const { beat } = await dyingFleet(world, 'w', 20);
    await world.run(80 * SECOND + 100);
    await beat(0, 2);
    await world.run();
    await live(world, 12);
    expect(phone.titles()).not.toContain('resolve');
    await beat();
    await live(world, 2);
    expect(phone.titles().at(-1)).toBe('resolve');
  });

  it('opens and then resolves one catch-up for outages that ended while the receiver was down', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    phone.respond = answering(503);
    for (const id of ['a', 'b']) {
      await world.liveAgent(id);
      await world.run(91 * SECOND);
      await world.api('DELETE', `/agents/${id}`);
      await world.run(HOUR);
    }
    phone.respond = answering(202);
    await world.pass(30 * SECOND);
    await live(world, 4);
    expect(phone.titles()).toEqual(['Already over: 2 outages of a, b', 'resolve']);
  });

  it('reminds only those who asked, until someone acknowledges', async () => {
    const world = await startWorld(engine);
    const [nagged, quiet] = [await chat(world, 'nagged', { remindSeconds: 600 }), await chat(world, 'quiet')];
    const token = await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.run(10 * MINUTE);
    await world.run(10 * MINUTE);
    const [{ id }] = await world.list('/episodes');
    expect(await world.api('POST', `/episodes/${id}/acknowledge`)).toMatchObject({
      acknowledgedBy: 'admin-token',
    });
    expect(await world.list('/incidents')).toMatchObject([{ acknowledgedBy: 'admin-token' }]);
    await world.run(HOUR);
    await world.ping(token);
    await world.run();
    expect(nagged.texts()).toEqual(
      containing('a is down', 'still down after 11 min', 'still down after 21 min', 'a is back'),
    );
    expect(quiet.texts()).toHaveLength(2);
  });

  it('stops reminding once the subscription is gone or no longer asks', async () => {
    const world = await startWorld(engine);
    const rooms = [
      await chat(world, 'gone', { remindSeconds: 600 }),
      await chat(world, 'calm', { remindSeconds: 600 }),
    ];
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.run(10 * MINUTE);
    await world.api('POST', '/config?prune=true', { subscriptions: [{ channel: 'calm' }] });
    await world.run(HOUR);
    for (const room of rooms)
      expect(room.texts()).toEqual(containing('a is down', 'still down after 11 min'));
  });

  it("judges a storm's cause by its own project's agents", async () => {
    const world = await startWorld(engine);
    await world.liveFleet('w', 2, { labels: { rack: '1', zone: 'b' } });
    await world.liveAgent('alive', { labels: { zone: 'b' } });
    await world.request('POST', '/api/v1/projects', { id: 'other', name: 'Other' });
    for (const id of ['x', 'y', 'z']) {
      const { status } = await world.request('POST', '/api/v1/projects/other/agents', {
        id,
        labels: { rack: '1' },
      });
      expect(status).toBe(201);
    }
    const shares = new Map([
      ['zone=b', 1],
      ['rack=1', 1],
    ]);
    expect(await mostTelling(world.db, 'default', 2, shares)).toEqual({ rack: '1' });
  });

  it('lets an acknowledgement cover the rest of a storm, and prunes it when it is long over', async () => {
    const world = await startWorld(engine);
    await chat(world);
    await dyingFleet(world, 'w', 20);
    await world.run(81 * SECOND);
    const [{ id }] = await world.list('/incidents');
    await world.api('POST', `/incidents/${id}/acknowledge`);
    await world.run(10 * SECOND);
    expect(
      (await world.list(`/incidents/${id}/episodes`)).filter((episode) => episode.acknowledgedAt),
    ).toHaveLength(20);
    expect(await world.list(`/incidents/${id}/messages`)).toMatchObject([
      { channelName: 'chat', attempts: [{ error: null }] },
    ]);

    await world.db.query.deleteFrom('agents').execute();
    await world.run(SECOND);
    await world.pass(31 * DAY);
    await world.replica.prune();
    expect([await world.list('/incidents'), await world.list('/notifications')]).toEqual([[], []]);
  });

  it("shares a service's rate between replicas", async () => {
    const world = await startWorld(engine);
    const other = await world.addReplica();
    const room = await chat(world);
    for (const id of ['a', 'b', 'c']) {
      await world.liveAgent(id);
      await world.pass(20 * SECOND);
    }
    await world.pass(MINUTE + 11 * SECOND);
    for (const sent of [1, 2, 3]) {
      await Promise.all([world.run(), other.run()]);
      expect(room.requests).toHaveLength(sent);
      await world.pass(SECOND);
    }
  });

  it('tells the bell and the other channels once of a broken channel, and delivers when it is fixed', async () => {
    const world = await startWorld(engine);
    const [broken, other] = [
      await chat(world, 'broken'),
      await chat(world, 'other', { selector: { no: 'match' } }),
    ];
    const working = broken.respond;
    broken.respond = (_request, response) => response.writeHead(404).end('channel_not_found');
    const token = await world.liveAgent('a', { timeoutSeconds: 1, graceSeconds: 0 });
    await live(world, 3);
    await world.api('PATCH', '/agents/a', { timeoutSeconds: DAY / SECOND });
    await world.ping(token);
    for (let hours = 0; hours < 3; hours++) await world.run(HOUR);
    expect(other.texts()).toEqual(containing('The channel broken is broken'));
    expect(
      (await world.list('/notifications')).filter((item) => item.event === 'channel.broken'),
    ).toHaveLength(1);
    expect(await world.api('GET', `/channels/${broken.channelId}`)).toMatchObject({
      brokenAt: expect.any(String),
    });

    broken.respond = working;
    await world.api('POST', `/channels/${broken.channelId}/test`);
    await live(world, 3);
    expect(broken.texts()).toEqual(containing('Test from Stillhere', 'Already over: a was down'));
    expect(other.texts()).toEqual(containing('is broken', 'The channel broken works again'));
    expect(await world.api('GET', `/channels/${broken.channelId}`)).toMatchObject({ brokenAt: null });
  });
});
