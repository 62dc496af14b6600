import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { Watch } from '../../src/time/watch.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('gaps on %s', (engine) => {
  it('pages only the agent that died while the server was down, and says there was a gap', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const alive = await world.liveAgent('alive');
    await world.liveAgent('dead');
    await world.run(10 * SECOND);
    await world.restart(HOUR);
    await world.run(10 * SECOND);
    expect(await world.agent('alive')).toMatchObject({ state: 'online' });
    await world.run(40 * SECOND);
    await world.ping(alive);
    await world.run(60 * SECOND);
    expect(hook.events).toEqual([]);
    await world.run(1);
    expect(hook.events).toEqual(['agent.offline dead']);
    expect(hook.accepted[0].json.data.episodes[0]).toMatchObject({ silentSeconds: 120, gapSeconds: 3600 });
  });

  it('gives one allowance of at most ten minutes, however often it restarts', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('daily', { timeoutSeconds: DAY / SECOND, graceSeconds: 0 });
    for (let restarts = 0; restarts < 4; restarts++) {
      await world.run(6 * HOUR);
      await world.restart(SECOND);
    }
    await world.run(10 * MINUTE);
    expect(hook.events).toEqual([]);
    await world.run(1);
    expect(hook.events).toEqual(['agent.offline daily']);
  });

  it('pages on time for a death that follows the first heartbeat after a restart', async () => {
    const world = await startWorld(engine);
    const { token } = await world.api('POST', '/agents', { id: 'a' });
    await world.pass(SECOND);
    await world.ping(token);
    await world.restart(MINUTE);
    await world.run(SECOND);
    await world.ping(token);
    await world.run(90 * SECOND);
    expect(await world.list('/episodes')).toMatchObject([{ silentSeconds: 90 }]);
  });

  it('records no gap when a replica starts beside a live one', async () => {
    const world = await startWorld(engine);
    await world.liveAgent('a');
    await world.pass(10 * SECOND);
    await world.addReplica();
    await world.run(81 * SECOND);
    expect(await world.list('/episodes')).toMatchObject([{ gapSeconds: null }]);
  });

  it('counts a quick crash loop under changing addresses as a gap', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a');
    for (let life = 0; life < 50; life++) {
      world.clock.advance(2.5 * SECOND);
      await new Watch({
        db: world.db,
        audit: world.replica.audit,
        clock: world.clock,
        defaults: world.settings.defaults,
        intake: world.replica.ingest,
      }).join({
        id: `replica-${life}`,
        address: `container-${life}:7477`,
      });
    }
    await world.run(SECOND);
    expect(hook.events).toEqual([]);
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });

  it.each([HOUR, -HOUR])('pages only the dead agent after a clock step of %i ms', async (step) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const alive = await world.liveAgent('alive');
    await world.liveAgent('dead');
    await world.run(5 * SECOND);
    world.clock.step(step);
    await world.ping(alive);
    expect(await world.agent('alive')).toMatchObject({ state: 'online' });
    for (let beats = 0; beats < 12; beats++) {
      await world.run(10 * SECOND);
      await world.ping(alive);
    }
    expect(hook.events).toEqual(['agent.offline dead']);
  });

  it.each([1, SECOND, 5 * MINUTE])(
    'counts a heartbeat from a step back that is noticed only %i ms later',
    async (unnoticedMs) => {
      const world = await startWorld(engine);
      const hook = await world.webhook();
      const token = await world.liveAgent('a');
      await world.run(89 * SECOND);
      world.clock.step(-HOUR);
      await world.ping(token);
      world.clock.advance(unnoticedMs);
      expect(await world.agent('a')).toMatchObject({ state: 'online' });
      await world.run(120 * SECOND - 1);
      expect(hook.events).toEqual([]);
      await world.run(1);
      expect(hook.events).toEqual(['agent.offline a']);
    },
  );

  it('pages again when a step back puts a second death on the anchor of the first', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const { token } = await world.api('POST', '/agents', { id: 'a' });
    await world.pass(SECOND);
    await world.ping(token);
    await world.run(90 * SECOND);
    await world.ping(token);
    await world.run();
    world.clock.step(-90 * SECOND);
    await world.run();
    await world.ping(token);
    await world.run(120 * SECOND);
    await world.run();
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a', 'agent.offline a']);
  });

  it('announces a gap longer than the timeout once, and only to those who asked', async () => {
    const world = await startWorld(engine);
    const outages = await world.webhook('outages');
    const gaps = await world.webhook('gaps', { events: ['server.gap'] });
    await world.pass(SECOND);
    await world.restart(20 * SECOND);
    await world.run(SECOND);
    await world.restart(40 * SECOND);
    await world.restart(40 * SECOND);
    await world.run();
    expect(gaps.accepted.map(({ json }) => [json.type, json.data.seconds])).toEqual([['server.gap', 40]]);
    expect(outages.requests).toEqual([]);
  });
});
