import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { reviewFullness } from '../../src/access/quotas/fullness.js';
import { hashSecret } from '../../src/access/secrets.js';
import { claimEpisodes } from '../../src/detection/sweep/claim.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { startWorld, type World } from '../helpers/world.js';

async function workers(world: World, fields = {}) {
  const hash = hashSecret(
    (await world.api('POST', '/enrolment-keys', { name: 'k', ephemeral: true, ...fields })).key,
  );
  const each = (signal?: 'goodbye') => (from: number, to: number) =>
    Promise.all(
      Array.from({ length: to - from }, (_value, at) =>
        world.replica.ingest.receive(
          { hash, agent: { id: `w-${from + at}` }, create: !signal },
          { isPost: true, signal },
        ),
      ),
    );
  return { beat: each(), leave: each('goodbye') };
}

async function countRows(world: World) {
  let total = 0;
  for (const { name } of (await world.db.engine.tableNames.execute(world.db.query)).rows) {
    total += (
      await sql<{ count: number }>`select count(*) as count from ${sql.id(name)}`.execute(world.db.query)
    ).rows[0].count;
  }
  return total;
}

describe.each(ENGINES)('fleets on %s', (engine) => {
  it('pages for no ephemeral worker that says goodbye, but for a permanent one that stays away', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('permanent');
    const { beat, leave } = await workers(world, { labels: { pool: 'w' } });
    const before = await countRows(world);
    await beat(0, 400);
    await leave(0, 400);
    await reviewFullness(world.db);
    expect(await countRows(world)).toBe(before);
    await world.ping(`${token}/goodbye`);
    expect(await world.agent('permanent')).toMatchObject({ condition: 'late' });
    await world.run(91 * SECOND);
    expect(hook.events).toEqual(['agent.offline permanent']);
  });

  it('clears a dead ephemeral worker after an hour of watching, and never a permanent one', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('permanent');
    await (await workers(world)).beat(0, 1);
    await world.run(91 * SECOND);
    await world.restart(DAY);
    await world.run(59 * MINUTE);
    expect(await world.list('/agents')).toHaveLength(2);
    await world.run(2 * MINUTE);
    expect(await world.list('/agents')).toMatchObject([{ id: 'permanent' }]);
    expect(hook.events.at(-1)).toBe('agent.online w-0');
    expect((await world.ping(token)).status).toBe(200);
  });

  it('pages once for a pool below its minimum, even if all left politely, and not for its members', async () => {
    const world = await startWorld(engine);
    const [hook, room] = [await world.webhook(), await chat(world)];
    await world.api('POST', '/pools', { name: 'workers', selector: { pool: 'w' }, minCount: 3 });
    const { beat, leave } = await workers(world, { labels: { pool: 'w' } });
    await world.run(HOUR);
    expect(await world.list('/pools')).toMatchObject([{ state: 'filling' }]);
    await beat(0, 5);
    for (let rounds = 0; rounds < 5; rounds++) {
      await world.run(25 * SECOND);
      await beat(1, 5);
    }
    expect([hook.events, await world.list('/episodes')]).toMatchObject([
      [],
      [{ agentId: 'w-0', heldBy: 'pool' }],
    ]);

    await leave(1, 5);
    await world.run();
    await world.run(59 * SECOND);
    expect(hook.events).toEqual([]);
    await world.run(SECOND);
    await world.run(MINUTE);
    await beat(5, 8);
    await world.run();
    expect(hook.events).toEqual(['agent.offline pool:workers', 'agent.online pool:workers']);
    expect(room.texts()[0]).toMatch(
      /Pool workers is below its minimum.*0 of 1 members are alive, and it needs 3/,
    );
  });

  it('pages for a failure that a member reports while its pool holds its silence', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.api('POST', '/pools', { name: 'p', selector: {}, minCount: 1, graceSeconds: 3600 });
    const token = await world.liveAgent('a');
    await world.run();
    await world.run(91 * SECOND);
    await world.ping(`${token}/fail`);
    await world.run();
    expect(hook.accepted.map(({ json }) => json.data.episodes[0].reason)).toEqual(['failure']);
  });

  it('judges a share, and lets members page by themselves once the pool is removed', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const { id } = await world.api('POST', '/pools', {
      name: 'p',
      selector: {},
      minShare: 0.7,
      graceSeconds: 0,
    });
    const beat = await world.liveFleet('w', 10);
    for (let rounds = 0; rounds < 4; rounds++) {
      await beat(0, 7);
      await world.run(25 * SECOND);
    }
    expect(hook.events).toEqual([]);
    await beat(0, 6);
    await world.run(25 * SECOND);
    expect(hook.events).toEqual(['agent.offline pool:p']);
    await world.api('DELETE', `/pools/${id}`);
    await beat(0, 7);
    await world.run(MINUTE);
    expect(hook.events).toEqual([
      'agent.offline pool:p',
      'agent.online pool:p',
      'agent.offline w-7',
      'agent.offline w-8',
      'agent.offline w-9',
    ]);
  });

  it.each(['restart', 'step back'])('does not take a %s for the recovery of a pool', async (gap) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.api('POST', '/pools', { name: 'p', selector: {}, minCount: 1, graceSeconds: 0 });
    const token = await world.liveAgent('w');
    await world.run();
    await world.run(31 * SECOND);
    if (gap === 'restart') await world.restart(5 * SECOND);
    else world.clock.step(-10 * MINUTE);
    await world.run();
    await world.run(2 * MINUTE);
    expect(hook.events).toEqual(['agent.offline pool:p']);
    await world.ping(token);
    await world.run();
    expect(hook.events).toEqual(['agent.offline pool:p', 'agent.online pool:p']);
  });

  it.each([60, 0])(
    'pages only for a gateway, then for the child that stays silent, with a grace of %i',
    async (graceSeconds) => {
      const world = await startWorld(engine, {
        defaults: { timeoutMs: 30 * SECOND, graceMs: graceSeconds * SECOND },
      });
      const [hook, room] = [await world.webhook(), await chat(world)];
      const gateway = await world.liveAgent('gateway');
      const children: string[] = [];
      for (let child = 0; child < 20; child++)
        children.push(await world.liveAgent(`child-${child}`, { parent: 'gateway' }));
      await world.pass(8 * SECOND);
      await world.ping(gateway);
      await world.run((20 + graceSeconds) * SECOND);
      await live(world, 12);
      await world.run(HOUR);
      expect([hook.events, room.texts()]).toEqual([
        ['agent.offline gateway'],
        [expect.stringContaining('gateway is down')],
      ]);

      const beatAll = () => Promise.all([gateway, ...children.slice(1)].map((token) => world.ping(token)));
      await world.ping(gateway);
      await world.run();
      for (let seconds = 10; seconds < 30 + graceSeconds; seconds += 10) {
        await world.run(10 * SECOND);
        await beatAll();
      }
      expect(hook.events).toEqual(['agent.offline gateway', 'agent.online gateway']);
      await world.run(10 * SECOND);
      expect(hook.events.slice(2)).toEqual(['agent.offline child-0']);
    },
  );

  it("holds a child that is claimed between its parent's heartbeat and the end of the parent's episode", async () => {
    const world = await startWorld(engine);
    const gateway = await world.liveAgent('gateway', { graceSeconds: 0 });
    await world.liveAgent('child', { parent: 'gateway' });
    await world.run(31 * SECOND);
    await world.pass(60 * SECOND);
    await world.ping(gateway);
    const { detection } = world.replica;
    const candidates = await world.db.query.selectFrom('agents').select(['key', 'lastSeen']).execute();
    await world.db.write((tx) => claimEpisodes(tx, detection, candidates));
    expect(await world.list('/episodes?agentId=child')).toMatchObject([{ heldBy: 'parent' }]);
  });

  it('does not take a living parent for silent after a step back of the clock', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const gateway = await world.liveAgent('gateway');
    await world.liveAgent('child', { parent: 'gateway' });
    await world.run(10 * SECOND);
    world.clock.step(-HOUR);
    for (let beats = 0; beats < 12; beats++) {
      await world.run(10 * SECOND);
      await world.ping(gateway);
    }
    expect(hook.events).toContain('agent.offline child');
  });

  it('pages for a dead child whose parent is late between all its beats', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const gateway = await world.liveAgent('gateway');
    await world.liveAgent('child', { parent: 'gateway' });
    for (let second = 10; second <= 300; second += 10) {
      await world.run(10 * SECOND);
      if (second % 70 === 0) await world.ping(gateway);
    }
    expect(hook.events).toEqual(['agent.offline child']);
  });

  it('pages on time for a child whose parent is alive, and refuses cycles', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const parent = await world.liveAgent('a');
    await world.liveAgent('b', { parent: 'a' });
    await world.api('POST', '/agents', { id: 'c', parent: 'b' });
    await expect(world.api('PATCH', '/agents/a', { parent: 'c' })).rejects.toThrow(/its own ancestor/);
    await expect(world.api('PATCH', '/agents/a', { parent: 'nobody' })).rejects.toThrow(
      /parent: there is no agent/,
    );
    await world.pass(81 * SECOND);
    await world.ping(parent);
    await world.run(10 * SECOND);
    expect(hook.events).toEqual(['agent.offline b']);
  });

  it.each(['dead', 'stable'])(
    'is one incident for people while a box flaps for two hours and ends up %s',
    async (end) => {
      const world = await startWorld(engine);
      const [hook, phone, room] = [await world.webhook(), await pager(world), await chat(world)];
      const token = await world.liveAgent('box', { stableSeconds: 300 });
      for (let deaths = 0; deaths < 40; deaths++) {
        await world.run(3 * MINUTE - SECOND);
        await world.ping(token);
        await world.run(SECOND);
      }
      for (let beats = 0; beats < 16; beats++) {
        if (end === 'stable') await world.ping(token);
        await world.run(20 * SECOND);
      }
      expect(hook.events).toHaveLength(end === 'stable' ? 80 : 81);
      expect(phone.titles()).toEqual([
        expect.stringContaining('box is down'),
        ...(end === 'stable' ? ['resolve'] : []),
      ]);
      expect(room.texts().at(-1)).toContain(end === 'stable' ? 'lasted 1 h 59 min' : 'box is down');
      expect(await world.list('/incidents')).toMatchObject([{ openCount: end === 'stable' ? 0 : 1 }]);
      await world.pass(31 * DAY);
      await world.replica.prune();
      await world.api('DELETE', '/agents/box');
      await world.run();
      expect(phone.titles().slice(1)).toEqual(['resolve']);
    },
  );

  it('pages for an agent that never reported only if it has a first-contact deadline', async () => {
    const world = await startWorld(engine);
    const room = await chat(world);
    const { token } = await world.api('POST', '/agents', { id: 'expected', firstContactSeconds: 600 });
    await world.api('POST', '/agents', { id: 'spare' });
    await world.run(599 * SECOND);
    expect(room.texts()).toEqual([]);
    await world.run(SECOND);
    await world.ping(token);
    await world.run(SECOND);
    expect(room.texts()).toEqual([
      expect.stringContaining('expected has never reported'),
      expect.stringContaining('expected is back'),
    ]);
  });
});
