import { describe, expect, it } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES, type EngineName } from '../helpers/databases.js';
import { pager } from '../helpers/people.js';
import { startWorld } from '../helpers/world.js';

async function setUp(engine: EngineName) {
  const world = await startWorld(engine);
  const phone = await pager(world);
  const token = await world.liveAgent('backup', { timeoutSeconds: DAY / SECOND, minRunSeconds: 300 });
  await world.run(10 * MINUTE);
  const ping = async (rest: string, thenMs = 0) => {
    await world.ping(token + rest);
    await world.run(thenMs);
  };
  return { world, phone, ping };
}

describe.each(ENGINES)('a minimum run time on %s', (engine) => {
  it('pages for a success that comes too soon, even if it is sent twice, until a run is long enough', async () => {
    const { world, phone, ping } = await setUp(engine);
    await ping('/start', 2 * SECOND);
    await ping('/0', 5 * SECOND);
    await ping('/log');
    await ping('/0', 10 * MINUTE);
    expect((await world.agent('backup')).episode.detail).toBe(
      'It finished in less than its minimum run time of 5 min.',
    );
    await ping('/start', 5 * MINUTE);
    await ping('', MINUTE);
    expect(phone.titles()).toEqual(['backup failed', 'resolve']);
  });

  it('is refused unless it is below the maximum', async () => {
    const { world } = await setUp(engine);
    await expect(world.api('PATCH', '/agents/backup', { maxRunSeconds: 60 })).rejects.toThrow(
      /400.*must be less than the longest run of/,
    );
    await expect(world.api('PATCH', '/agents/backup', { minRunSeconds: 7200 })).rejects.toThrow(
      /which is 1 h/,
    );
    expect((await world.agent('backup')).maxRunSeconds).toBeNull();
  });

  it('does not take a long run for the short one that overlaps it', async () => {
    const { phone, ping } = await setUp(engine);
    await ping('/start?rid=a', 6 * MINUTE);
    await ping('/start?rid=b', SECOND);
    await ping('?rid=a', SECOND);
    expect(phone.titles()).toEqual([]);
    await ping('?rid=b', SECOND);
    expect(phone.titles()).toEqual(['backup failed']);
  });

  it('lets a run pass whose start may have waited for a restart, unless its sender has timed it', async () => {
    const { world, phone, ping } = await setUp(engine);
    await world.restart(10 * MINUTE);
    await ping('/start', SECOND);
    await ping('', SECOND);
    expect(phone.titles()).toEqual([]);
    await ping('/0?ranSeconds=1.5', SECOND);
    expect(phone.titles()).toEqual(['backup failed']);
  });

  it('judges a run that began well after a restart', async () => {
    const { world, phone, ping } = await setUp(engine);
    await world.restart(10 * MINUTE);
    await world.run(2 * MINUTE);
    await ping('/start', SECOND);
    await ping('', SECOND);
    expect(phone.titles()).toEqual(['backup failed']);
  });

  it("goes by the sender's own timing when its start was late", async () => {
    const { phone, ping } = await setUp(engine);
    await ping('/start', SECOND);
    await ping('/0?ranSeconds=400', MINUTE);
    expect(phone.titles()).toEqual([]);
  });
});
