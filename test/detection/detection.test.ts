import { describe, expect, it } from 'vitest';
import { claimEpisodes } from '../../src/detection/sweep/claim.js';
import { checkDueAgents, FIRST_POSITION } from '../../src/detection/sweep/due-agents.js';
import { DAY, SECOND } from '../../src/support/time.js';
import { ENGINES, failWrites } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('detection on %s', (engine) => {
  it('shows offline at the timeout and alerts only after the grace', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a');
    const { lastSeen, pagesAt } = await world.agent('a');
    expect(Date.parse(pagesAt) - Date.parse(lastSeen)).toBe(90_000);

    await world.run(30_000);
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
    await world.run(1);
    expect(await world.agent('a')).toMatchObject({ state: 'offline', status: 'RUNNING', episode: null });
    await world.run(59_999);
    expect(hook.events).toEqual([]);
    await world.run(1);
    expect(hook.events).toEqual(['agent.offline a']);
    await world.run(1);
    expect(await world.agent('a')).toMatchObject({
      status: 'UNKNOWN',
      episode: { lastSeen, silentSeconds: 90 },
    });
  });

  it('never alerts for an agent that is back inside the grace', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a');
    for (let blip = 0; blip < 5; blip++) {
      await world.run(89 * SECOND);
      await world.ping(token);
    }
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
    expect(await world.list('/episodes')).toEqual([]);
    expect(hook.requests).toEqual([]);
  });

  it("alerts at the timeout when the agent's own grace is 0", async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a', { timeoutSeconds: 1.5, graceSeconds: 0 });
    await world.run(1500);
    expect(hook.events).toEqual([]);
    await world.run(1);
    expect(hook.events).toEqual(['agent.offline a']);
  });

  it('never pages for a new agent, and watches it from its first heartbeat', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const { token } = await world.api('POST', '/agents', { id: 'a' });
    await world.run(DAY);
    expect(await world.agent('a')).toMatchObject({
      state: 'new',
      status: 'UNKNOWN',
      lastSeen: null,
      pagesAt: null,
    });
    await world.ping(token);
    await world.run(90 * SECOND);
    expect(hook.events).toEqual(['agent.offline a']);
  });

  it('alerts once for a 45-day outage through restarts and pruning, and again for a second death', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a');
    for (let day = 1; day <= 45; day++) {
      await world.run(DAY);
      while (await world.replica.prune());
      if (day % 15 === 0) await world.restart(60 * SECOND);
    }
    expect(hook.events).toEqual(['agent.offline a']);

    await world.ping(token);
    await world.run();
    await world.run(90 * SECOND);
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a', 'agent.offline a']);
    expect(await world.list('/audit?action=agent.offline_detected')).toHaveLength(2);
    expect((await world.list('/episodes')).map((episode) => episode.endReason)).toEqual([null, 'heartbeat']);
  });

  it('prunes an ended episode after 30 days, but not while it has something to deliver', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.api('DELETE', '/agents/a');
    await world.replica.sweep();
    await world.pass(31 * DAY);
    await world.replica.prune();
    await world.replica.route();
    await world.replica.prune();
    expect(await world.list('/episodes')).toMatchObject([{ agentId: 'a', endReason: 'unregistered' }]);

    await world.run();
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
    await world.pass(31 * DAY);
    await world.replica.prune();
    expect(await world.list('/episodes')).toEqual([]);
    expect(await world.db.query.selectFrom('stillhere_messages').selectAll().execute()).toEqual([]);
  });

  it('claims nothing when a heartbeat comes between selection and claim', async () => {
    const world = await startWorld(engine);
    const { detection } = world.replica;
    const { db, watchClock } = detection;
    const token = await world.liveAgent('back');
    await world.liveAgent('dead');
    await world.pass(91 * SECOND);
    const { steady } = await watchClock.confirmed(db);
    const batch = { dueBy: steady, after: FIRST_POSITION, limit: 10, ephemeralRetentionMs: DAY };
    const { candidates } = await db.write((tx) => checkDueAgents(tx, detection, batch));
    expect(candidates).toHaveLength(2);

    await world.ping(token);
    const claimed = await db.write((tx) => claimEpisodes(tx, detection, candidates));
    expect(claimed.map((episode) => episode.agentId)).toEqual(['dead']);
  });

  it.each(['stillhere_audit', 'stillhere_outbox'])(
    'leaves no claim when %s fails, and the next sweep alerts',
    async (table) => {
      const world = await startWorld(engine);
      const hook = await world.webhook();
      await world.liveAgent('a');
      const fix = await failWrites(world.db, 'insert', table);
      await world.run(91 * SECOND);
      expect(await world.list('/episodes')).toEqual([]);
      expect((await world.request('GET', '/metrics')).text).toContain('detected_total{project="default"} 0');

      await fix();
      await world.run();
      expect(hook.events).toEqual(['agent.offline a']);
      expect(await world.list('/audit?action=agent.offline_detected')).toHaveLength(1);
    },
  );

  it('isolates a candidate that keeps failing, and does not count it against the cap', async () => {
    const world = await startWorld(engine, { maxEpisodesPerSweep: 3 });
    await world.liveFleet('w', 4);
    const fix = await failWrites(world.db, 'insert', 'agent_offline_alerts', `new."agentId" = 'w-0'`);
    await world.pass(91 * SECOND);
    expect(await world.replica.sweep()).toMatchObject({ opened: 3 });
    await world.replica.sweep();
    await fix();
    expect(await world.replica.sweep()).toMatchObject({ opened: 0 });
    await world.pass(SECOND);
    expect(await world.replica.sweep()).toMatchObject({ opened: 1 });
  });

  it('takes three sweeps of 100, 100 and 50 for 250 deaths, and loses none', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveFleet('w', 250);
    await world.pass(91 * SECOND);
    expect(await world.replica.sweep()).toEqual({ opened: 100, ended: 0, more: true });
    expect(await world.replica.sweep()).toEqual({ opened: 100, ended: 0, more: true });
    expect(await world.replica.sweep()).toEqual({ opened: 50, ended: 0, more: false });
    await world.run();
    expect(hook.accepted.map(({ json }) => json.data.episodes.length)).toEqual([100, 100, 50]);
    expect(new Set(hook.events).size).toBe(250);
  });

  it('records each outage once when replicas sweep and deliver together', async () => {
    const world = await startWorld(engine);
    const replicas = [world, await world.addReplica(), await world.addReplica()];
    const hook = await world.webhook();
    const beat = await world.liveFleet('w', 150);
    await world.pass(91 * SECOND);
    await Promise.all(replicas.map((each) => each.run()));
    await beat();
    await Promise.all(replicas.map((each) => each.run()));
    await world.run();
    expect(hook.events).toHaveLength(300);
    expect(new Set(hook.events).size).toBe(300);
    expect(await world.list('/audit?action=agent.recovered')).toHaveLength(150);
  });

  it('finds returns that another replica stored, among more open episodes than one scan holds', async () => {
    const world = await startWorld(engine, { maxEpisodesPerSweep: 1000 });
    const other = await world.addReplica();
    const beat = await other.liveFleet('w', 2100);
    await world.run(91 * SECOND);
    await beat(990, 1000);
    await world.run(10 * SECOND);
    expect(await world.list('/episodes?state=ended')).toHaveLength(10);
  });

  it('follows a shortened timeout at once, whether an own one or the default', async () => {
    const world = await startWorld(engine, { defaults: { timeoutMs: DAY, graceMs: 0 } });
    const hook = await world.webhook();
    await world.liveAgent('own');
    await world.liveAgent('default');
    await world.run(60 * SECOND);
    await world.api('PATCH', '/agents/own', { timeoutSeconds: 30 });
    await world.run();
    expect(hook.events).toEqual(['agent.offline own']);

    world.settings.defaults = { timeoutMs: 20 * SECOND, graceMs: 0 };
    await world.restart();
    await world.run();
    expect(hook.events).toEqual(['agent.offline own', 'agent.offline default']);
  });

  it('treats an agent that is removed and added again as a new one', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.api('DELETE', '/agents/a');
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a', 'agent.offline a']);
  });
});
