import { Client } from 'pg';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { hashSecret } from '../../src/access/secrets.js';
import { MAX_SIGNALS_PER_AGENT, MAX_WAITING_PER_CREDENTIAL } from '../../src/ingest/admission.js';
import { DAY, SECOND } from '../../src/support/time.js';
import { ENGINES, failWrites } from '../helpers/databases.js';
import { chat, live, pager } from '../helpers/people.js';
import { answering } from '../helpers/receiver.js';
import { startWorld, type World } from '../helpers/world.js';

const BRISK = { timeoutSeconds: 3, graceSeconds: 0 };

/** A second as the loops would spend it, with nothing done for the watch behind its back. */
async function tick(world: World) {
  const { replica, clock } = world;
  clock.advance(SECOND);
  await replica.watch.keepTime();
  await replica.sweep().catch(() => {});
  await replica.checkPools();
  while ((await replica.route()) > 0);
  await replica.deliver();
}

async function lockRows(world: World, where: string) {
  const session = new Client(world.databaseUrl);
  await session.connect();
  onTestFinished(() => session.end());
  await session.query(`begin; select 1 from agents where ${where} for update`);
  return () => session.query('commit');
}

describe.skipIf(!ENGINES.includes('postgres'))("another session's locks", () => {
  it('excuse only the agents whose heartbeats wait for them', async () => {
    const world = await startWorld('postgres');
    const hook = await world.webhook();
    const beat = await world.liveFleet('w', 3, { ...BRISK, labels: { pool: 'w' } });
    await world.api('POST', '/pools', { name: 'w', selector: { pool: 'w' }, minCount: 3, graceSeconds: 0 });
    await world.liveAgent('dead', BRISK);
    const job = await world.liveAgent('job', { timeoutSeconds: DAY / SECOND });
    await tick(world);
    const release = await lockRows(world, "id like 'w-%' or id = 'job'");
    const waiting = [beat(), world.ping(`${job}/start`)];
    await expect
      .poll(async () => {
        await world.replica.watch.advance();
        return (await world.replica.watchClock.confirmed(world.db)).excuses.size;
      })
      .toBe(3);
    for (let second = 0; second < 6; second++) await tick(world);
    expect([hook.events, await world.replica.health.findStall()]).toEqual([
      ['agent.offline dead'],
      undefined,
    ]);
    await release();
    await world.replica.sweep();
    await Promise.all(waiting);
    await tick(world);
    expect(hook.events).toEqual(['agent.offline dead']);
    expect((await world.replica.watchClock.confirmed(world.db)).excuses.size).toBe(0);
  });

  it('stop the watchdog if they keep a dead agent from being paged', async () => {
    const world = await startWorld('postgres');
    const hook = await world.webhook();
    await world.liveAgent('dead');
    await world.run();
    const release = await lockRows(world, "id = 'dead'");
    await world.run(110 * SECOND);
    expect(world.logged.flat()).toContainEqual(
      expect.stringContaining('another database session has locked'),
    );
    await release();
    await world.run(20 * SECOND);
    expect(hook.events).toEqual(['agent.offline dead']);
  });
});

it("refuses one agent's flood of failures with 429, and pages another on time", async () => {
  const world = await startWorld('sqlite');
  const hook = await world.webhook();
  const token = await world.liveAgent('noisy');
  await world.liveAgent('dead', BRISK);
  const failure = { isPost: true, signal: { kind: 'failure' } } as const;
  for (let second = 0; second < 4; second++) {
    const flood = Array.from({ length: MAX_SIGNALS_PER_AGENT + 1 }, () =>
      world.replica.ingest.receive({ hash: hashSecret(token) }, failure),
    );
    const refused = (await Promise.allSettled(flood)).filter(({ status }) => status === 'rejected');
    expect(refused).toMatchObject([{ reason: { kind: 'too_many' } }]);
    await tick(world);
  }
  expect(hook.events).toEqual(['agent.offline noisy', 'agent.offline dead']);
});

it("excuses the agent that a key's limit refused, but not the key's dead one", async () => {
  const world = await startWorld('sqlite');
  const hook = await world.webhook();
  const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', ...BRISK });
  const beat = (id: string) =>
    world.replica.ingest.beat({ hash: hashSecret(key), agent: { id }, create: true });
  for (const id of ['busy', 'refused', 'dead', 'busy']) await beat(id);
  for (let second = 0; second < 4; second++) {
    const taken = Array.from({ length: MAX_WAITING_PER_CREDENTIAL }, () => beat('busy'));
    await expect(beat('refused')).rejects.toMatchObject({ kind: 'too_many' });
    await Promise.all(taken);
    await tick(world);
  }
  expect([hook.events, (await world.agent('refused')).state]).toEqual([['agent.offline dead'], 'online']);
  await live(world, 4);
  expect(hook.events).toContain('agent.offline refused');
});

describe.each(ENGINES)('blindness on %s', (engine) => {
  it('is shown and announced, and confirmed pages go out meanwhile', async () => {
    const world = await startWorld(engine);
    const [phone, room] = [await pager(world), await chat(world)];
    const [job, token] = [await world.liveAgent('job'), await world.liveAgent('a')];
    room.respond = answering(503);
    await world.ping(`${job}/1`);
    await world.run();
    const fix = await failWrites(world.db, 'update', 'agents');
    room.respond = answering(200);
    for (let second = 0; second < 35; second++) {
      expect((await world.ping(token)).status).toBe(503);
      await tick(world);
    }
    expect(room.accepted.map(({ json }) => json.text)).toEqual([
      'job failed',
      'Stillhere cannot watch its agents',
    ]);
    expect((await world.request('GET', '/metrics')).text).toContain('stillhere_watch_lag_seconds 35');
    await fix();
    await world.ping(token);
    await tick(world);
    expect(world.replica.health.findOwnStall()).toBe('watched time has fallen 36 s behind');
    for (let second = 0; second < 16; second++) await tick(world);
    expect([phone.titles(), phone.incidents()]).toEqual([
      ['job failed', 'Stillhere cannot watch its agents', 'resolve'],
      2,
    ]);
    expect(world.replica.health.lagMs).toBe(0);
  });

  it('does not come of a restart, however long', async () => {
    const world = await startWorld(engine);
    await world.restart(DAY);
    expect(world.replica.health.lagMs).toBe(0);
  });
});

describe.each(ENGINES)('a replica that thaws on %s', (engine) => {
  it.each([20, 100])(
    "stores no stale heartbeat after %i s that another has watched, but a job's success",
    async (seconds) => {
      const world = await startWorld(engine);
      const frozen = await world.addReplica();
      const hook = await world.webhook();
      const token = await world.liveAgent('dead');
      const job = await world.liveAgent('job', { schedule: { cron: '0 3 * * *' } });
      frozen.replica.ingest.thaw.pulse();
      await world.run(seconds * SECOND);
      const { ingest } = frozen.replica;
      const answers = await Promise.allSettled(
        [token, job].map((each) => ingest.beat({ hash: hashSecret(each) })),
      );
      expect(answers).toMatchObject([{ reason: { kind: 'unavailable' } }, { status: 'fulfilled' }]);
      await world.run((100 - seconds) * SECOND);
      expect(hook.events).toEqual(['agent.offline dead']);
      await expect.poll(async () => (await frozen.ping(token)).status).toBe(200);
    },
  );

  it('stores what waited if nobody watched meanwhile', async () => {
    const world = await startWorld(engine);
    const token = await world.liveAgent('a');
    world.replica.ingest.thaw.pulse();
    world.clock.advance(100 * SECOND);
    expect((await world.ping(token)).status).toBe(200);
  });
});

describe('a parent whose heartbeat was refused', () => {
  async function loseSite() {
    const world = await startWorld('sqlite');
    const hook = await world.webhook();
    await world.liveAgent('gateway');
    await world.liveAgent('sensor', { parent: 'gateway' });
    const { key } = await world.db.query
      .selectFrom('agents')
      .select('key')
      .where('id', '=', 'gateway')
      .executeTakeFirstOrThrow();
    const refuse = () => {
      vi.spyOn(world.replica.ingest, 'reportRefusals').mockImplementationOnce((record) =>
        record({ agentKeys: [key], isIncomplete: false }),
      );
      return world.replica.watch.advance();
    };
    return { world, hook, refuse };
  }

  it('still pages for its child, although a gap puts its deadline further off', async () => {
    const { world, hook, refuse } = await loseSite();
    await world.restart(10 * SECOND);
    await world.run(115 * SECOND);
    await refuse();
    await world.restart(10 * SECOND);
    for (let step = 0; step < 30; step++) await world.run(5 * SECOND);
    expect(hook.events).toEqual(['agent.offline gateway']);
  });

  it('does not hold its child for as long as it goes on being refused', async () => {
    const { world, hook, refuse } = await loseSite();
    for (let step = 0; step < 30; step++) {
      await world.run(10 * SECOND);
      await refuse();
    }
    expect(hook.events).toEqual(['agent.offline sensor']);
  });
});
