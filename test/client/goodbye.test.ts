import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { startAgent, startRelay } from '../helpers/agents.js';
import { freePort } from '../helpers/net/ports.js';
import { startWorld, type World } from '../helpers/world.js';

async function setUp() {
  const world = await startWorld('sqlite');
  const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', ephemeral: true });
  return { world, key, url: world.server.url };
}

async function ids(world: World) {
  return (await world.list('/agents')).map(({ id }) => id);
}

describe('a goodbye', () => {
  it('pages nobody for 400 ephemeral workers, and pages for a permanent agent', async () => {
    const { world, key, url } = await setUp();
    const hook = await world.webhook();
    const { token } = await world.api('POST', '/agents', { id: 'permanent' });
    const agents = Array.from({ length: 400 }, (_value, at) => startAgent({ url, key, id: `w/${at}` }));
    agents.push(startAgent({ url, token }));
    await expect
      .poll(() => agents.some(({ clock }) => clock.isWaiting || clock.untilNext === Infinity))
      .toBe(false);
    expect(await ids(world)).toHaveLength(401);
    await Promise.all(agents.map(({ goodbye }) => goodbye()));
    expect(await world.list('/agents')).toMatchObject([{ id: 'permanent', state: 'offline' }]);
    await world.run(2 * MINUTE);
    expect([hook.events, agents.flatMap(({ errors }) => errors)]).toEqual([['agent.offline permanent'], []]);
  });

  it.each(['the first beat', 'a later beat'])('waits for %s in flight, and is said once', async (which) => {
    const { world, key, url } = await setUp();
    const { ingest } = world.replica;
    const { clock, goodbye, close } = startAgent({ url, key, id: 'w' });
    if (which === 'a later beat') await clock.rest();
    const receive = ingest.receive.bind(ingest);
    const order: string[] = [];
    vi.spyOn(ingest, 'receive').mockImplementation(async (credential, ping) => {
      const isGoodbye = ping.signal === 'goodbye';
      // Time enough for a goodbye that did not wait to overtake it.
      if (!isGoodbye) for (let turn = 0; turn < 5; turn++) await ids(world);
      order.push(isGoodbye ? 'goodbye' : 'beat');
      return receive(credential, ping);
    });
    if (which === 'a later beat') await clock.jump();
    await Promise.all([goodbye(), goodbye(), close()]);
    expect([order, await ids(world), clock.untilNext]).toEqual([['beat', 'goodbye'], [], Infinity]);
  });

  it('gets past a black hole to the next URL', async () => {
    const { world, key, url } = await setUp();
    const relay = await startRelay(url);
    const { clock, goodbye, errors } = startAgent({ urls: [relay.url, url], key, id: 'w' });
    await clock.rest();
    relay.isHole = true;
    const left = goodbye();
    await expect.poll(() => relay.swallowed).toBeGreaterThan(0);
    await Promise.all([left, clock.jump()]);
    expect([await ids(world), errors]).toEqual([[], []]);
  });

  it('gives up after 3 s, and says so', async () => {
    const { world, key, url } = await setUp();
    const { clock, goodbye, errors } = startAgent({ url, key, id: 'w' });
    await clock.rest();
    await world.stop();
    await Promise.all([goodbye(), clock.pass(3 * SECOND)]);
    expect(errors).toMatchObject([{ code: 'unreachable', message: expect.stringContaining('goodbye') }]);
    expect(clock.untilNext).toBe(Infinity);
  });
});

describe('an agent that the server no longer knows', () => {
  async function clear(world: World) {
    await world.run(2 * MINUTE);
    await world.run(2 * HOUR);
    expect(await ids(world)).toEqual([]);
  }

  it('enrols again after a partition', async () => {
    const { world, key, url } = await setUp();
    const relay = await startRelay(url);
    const { clock } = startAgent({ url: relay.url, key, id: 'w', labels: { zone: 'b' } });
    await clock.rest();
    relay.to = `http://127.0.0.1:${await freePort()}`;
    await world.restart();
    await clock.pass(MINUTE);
    await clear(world);
    relay.to = world.server.url;
    await clock.pass(11 * SECOND);
    expect(await world.agent('w')).toMatchObject({ state: 'online', labels: { zone: 'b' } });
  });

  it('enrols again after it was stuck with its socket open', async () => {
    const { world, key, url } = await setUp();
    let isHealthy = false;
    const { clock, codes } = startAgent({ url, key, id: 'w', health: () => isHealthy });
    await clock.pass(MINUTE);
    await clear(world);
    isHealthy = true;
    await clock.pass(11 * SECOND);
    expect([await ids(world), codes()]).toEqual([['w'], ['unhealthy']]);
  });

  it('enrols again after its machine slept, which only the wall clock shows', async () => {
    const { world, key, url } = await setUp();
    const { clock } = startAgent({ url, key, id: 'w' });
    await clock.rest();
    await clear(world);
    vi.setSystemTime(Date.now() + 2 * HOUR);
    onTestFinished(() => void vi.useRealTimers());
    await clock.pass(11 * SECOND);
    expect(await ids(world)).toEqual(['w']);
  });

  it('stays away if it was removed between two connections', async () => {
    const { world, key, url } = await setUp();
    const relay = await startRelay(url);
    const { clock, codes } = startAgent({ url: relay.url, key, id: 'w' });
    await clock.rest();
    await world.restart();
    await world.api('DELETE', '/agents/w');
    relay.to = world.server.url;
    await clock.pass(2 * MINUTE);
    expect([await ids(world), codes()]).toEqual([[], ['refused']]);
  });
});
