import { describe, expect, it, vi } from 'vitest';
import { forgetStaleNews } from '../../src/runtime/restore.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { answering } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('routing on %s', (engine) => {
  it('scans the fleet for a new incident and its first message outside any transaction', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    await world.liveFleet('w', 12, { labels: { zone: 'b' } });
    await world.pass(91 * SECOND);
    await world.replica.sweep();
    const write = world.db.write.bind(world.db);
    const statements: string[] = [];
    const record = {
      transformQuery: ({ node, queryId }) => {
        statements.push(world.db.query.getExecutor().compileQuery(node, queryId).sql);
        return node;
      },
      transformResult: async ({ result }) => result,
    };
    vi.spyOn(world.db, 'write').mockImplementation((work) =>
      write((tx) => work({ ...tx, query: tx.query.withPlugin(record) })),
    );
    while ((await world.replica.route()) > 0);
    await world.replica.deliver();
    expect(phone.titles()).toEqual([expect.stringContaining('12 of 12 agents silent')]);
    expect(statements.filter((text) => text.includes('insert into "stillhere_incidents"'))).toHaveLength(1);
    expect(statements.filter((text) => /from "?agents\b/.test(text))).toEqual([]);
  });

  it('makes one incident when two replicas route the same storm at once', async () => {
    const world = await startWorld(engine);
    const other = await world.addReplica();
    const [phone, hook] = [await pager(world), await world.webhook()];
    await world.liveFleet('w', 600, { labels: { zone: 'b' } });
    await world.pass(91 * SECOND);
    await Promise.all([world.run(), other.run()]);
    await live(world, 7);
    expect([phone.incidents(), hook.events.length]).toEqual([1, 600]);
    expect(await world.list('/incidents')).toMatchObject([{ episodeCount: 600, openCount: 600 }]);
  });

  it('takes back a page that a silence overtakes while its channel is down, and sends it afterwards', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    phone.respond = answering(503);
    for (const id of ['first', 'second']) {
      await world.liveAgent(id, { labels: { name: id } });
      await world.run(91 * SECOND);
    }
    await world.api('POST', '/silences', { selector: { name: 'second' }, reason: 'x', durationSeconds: 600 });
    await world.run();
    phone.respond = answering(202);
    await world.run(9 * MINUTE);
    expect(phone.titles()).toEqual(['first is down']);
    await world.run(3 * MINUTE);
    expect(phone.titles()).toEqual(['first is down', 'second is down']);
  });

  it('never counts one job that keeps failing as several', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    const { token } = await world.api('POST', '/agents', { id: 'job', timeoutSeconds: DAY / SECOND });
    for (let failures = 0; failures < 13; failures++)
      for (const suffix of ['/fail', '']) await world.ping(token + suffix);
    await live(world, 10);
    expect(phone.titles()).toEqual(['Already over: job failed 13 times', 'resolve']);
  });

  it('names each of 300 failures with its detail, over a few messages', async () => {
    const world = await startWorld(engine);
    const room = await chat(world);
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', timeoutSeconds: DAY / SECOND });
    const names = Array.from({ length: 300 }, (_value, at) => `nightly-export-${at}`);
    for (const [at, name] of names.entries()) await world.ping(`${key}/${name}/${1 + (at % 3)}?create=1`);
    for (let minutes = 0; minutes < 6; minutes++) await world.run(MINUTE);
    const lines = room.accepted.flatMap(({ json }) => json.blocks[1].text.text.split('\n'));
    const told = lines.flatMap((line) => {
      const [, who = '', code] = /^(.*) failed: Exit code (\d)\.$/.exec(line) ?? [];
      return code ? who.split(', ').map((name) => `${name} ${code}`) : [];
    });
    expect(told.toSorted()).toEqual(names.map((name, at) => `${name} ${1 + (at % 3)}`).toSorted());
    expect(room.accepted).toHaveLength(3);
  });

  it('does not page for an empty pool that is meant to be empty', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const { id } = await world.api('POST', '/pools', {
      name: 'p',
      selector: {},
      minShare: 0.5,
      graceSeconds: 0,
    });
    const token = await world.liveAgent('w', { ephemeral: true });
    await world.run();
    await world.api('PATCH', `/pools/${id}`, { expected: 0 });
    await world.ping(`${token}/goodbye`);
    await world.run(MINUTE);
    expect(hook.events).toEqual([]);
    await world.api('PATCH', `/pools/${id}`, { expected: 2 });
    await world.run();
    expect(hook.events).toEqual(['agent.offline pool:p']);
  });

  it('lets a job that had never run when a backup was taken start afresh after the restore', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.api('POST', '/agents', { id: 'job', schedule: { cron: '0 * * * *' }, graceSeconds: 0 });
    await world.run();
    await world.restart(5.5 * HOUR);
    await world.db.write((tx) => forgetStaleNews(tx, world.replica.audit, 'test'));
    await world.run(29 * MINUTE);
    expect([hook.events, await world.agent('job')]).toMatchObject([[], { state: 'new' }]);
    await world.run(2 * MINUTE);
    expect(hook.events).toEqual(['agent.offline job']);
  });
});

describe('a burst of failures that ends before each has been named', () => {
  async function burst(count: number) {
    const world = await startWorld('sqlite');
    const room = await chat(world);
    const tokens: string[] = [];
    for (let number = 1; number <= count; number++) {
      tokens.push(
        (await world.api('POST', '/agents', { id: `job-${number}`, timeoutSeconds: 86_400 })).token,
      );
      await world.ping(`${tokens.at(-1)}/${number}`);
    }
    await live(world, 2);
    for (const token of tokens) await world.ping(token);
    for (let minute = 0; minute < 12; minute++) {
      await live(world, 2);
      await world.run(MINUTE);
    }
    return {
      texts: room.texts(),
      named: room
        .texts()
        .join()
        .match(/job-(\d+) failed: Exit code \1\./g),
    };
  }

  it('names the rest before it resolves', async () => {
    const { texts, named } = await burst(60);
    expect(new Set(named).size).toBe(60);
    expect(texts.map((text) => JSON.parse(text).text)).toEqual([
      '60 agents failed',
      'Already over: 60 agents failed',
      'Already over: 60 agents failed',
      'All 60 agents are back',
    ]);
  });

  it('stops naming them after ten minutes, and says how many are left', async () => {
    const { texts, named } = await burst(255);
    expect(texts.length).toBeLessThan(15);
    expect(texts.at(-1)).toContain(`${255 - named.length} more failures are on the incident's page.`);
  });
});

describe.each(ENGINES)('a slow count of a pool, on %s', (engine) => {
  it('takes members that beat while it runs for alive', async () => {
    const world = await startWorld(engine);
    const phone = await pager(world);
    await world.restart(HOUR);
    const beat = await world.liveFleet('w', 3, { labels: { pool: 'w' } });
    await world.api('POST', '/pools', { name: 'w', selector: { pool: 'w' }, minCount: 3, graceSeconds: 0 });
    await world.run(SECOND);
    await world.pass(2 * MINUTE);
    await beat();
    const { watchClock } = world.replica;
    const watched = await watchClock.confirmed(world.db);
    await world.pass(2 * SECOND);
    await beat();
    vi.spyOn(watchClock, 'confirmed').mockResolvedValueOnce({ ...watched, clock: world.db.engine.now() });
    await world.replica.checkPools();
    await world.run();
    expect(phone.titles()).toEqual([]);
    expect(await world.list('/pools')).toMatchObject([{ state: 'healthy', alive: 3 }]);
  });
});

it('drops a waiting reminder when its subscription is removed', async () => {
  const world = await startWorld('sqlite');
  const room = await chat(world, 'room', { remindSeconds: 60 });
  await world.liveAgent('a');
  await world.run(91 * SECOND);
  await world.pass(61 * SECOND);
  await world.replica.route();
  const [{ id }] = await world.list('/subscriptions');
  await world.api('DELETE', `/subscriptions/${id}`);
  await world.run(SECOND);
  expect(room.accepted.map(({ json }) => json.text)).toEqual(['a is down']);
});
