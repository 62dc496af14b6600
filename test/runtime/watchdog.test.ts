import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { failWrites } from '../helpers/databases.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld, type World } from '../helpers/world.js';

/** Fires the timers that are due, as often as it is asked, and says what is stalled. */
const stallOf = (world: World) => () => {
  world.clock.advance(200);
  return world.replica.health.findStall();
};

it('pings the watchdog while all is well, and not once sweeps have stopped', async () => {
  const watchdog = await startReceiver();
  const world = await startWorld('sqlite', { watchdogUrl: `${watchdog.url}/secret-path` });
  world.server.startLoops();
  world.clock.advance(0);
  await expect.poll(() => watchdog.requests.map(({ path }) => path)).toEqual(['/secret-path']);

  await world.replica.loops.sweep.stop();
  await world.pass(25 * SECOND);
  await expect
    .poll(() => {
      world.clock.advance(200);
      return world.logged.flat();
    })
    .toContain('The watchdog was not pinged, because sweeps are not finishing');
  expect(watchdog.requests).toHaveLength(1);
});

it('counts a claim that fails, and an only channel that keeps failing, as a stall', async () => {
  const world = await startWorld('sqlite');
  const hook = await world.webhook();
  hook.respond = answering(503);
  await world.liveAgent('a');
  const fix = await failWrites(world.db, 'insert', 'agent_offline_alerts');
  await world.pass(91 * SECOND);
  world.server.startLoops();
  await expect.poll(stallOf(world)).toBe('an outage or a recovery could not be recorded');

  await fix();
  await world.run(MINUTE);
  await world.pass(6 * MINUTE);
  await expect.poll(stallOf(world)).toBe('every channel that a project subscribed to outages is broken');
  hook.respond = answering(200);
  await expect.poll(stallOf(world)).toBeUndefined();
});

it.skipIf(lacks('promtool'))(
  'ships alert rules that promtool accepts, that fire, and that use real metrics',
  async () => {
    for (const args of [
      ['check', 'rules', 'deploy/prometheus-rules.yml'],
      ['test', 'rules', 'test/fixtures/prometheus-rules.test.yml'],
    ]) {
      expect(spawnSync(requireProgram('promtool'), args, { encoding: 'utf8' })).toMatchObject({ status: 0 });
    }
    const metrics = (await (await startWorld('sqlite')).request('GET', '/metrics')).text;
    for (const [name] of readFileSync('deploy/prometheus-rules.yml', 'utf8').matchAll(/stillhere_\w+/g)) {
      expect(metrics).toContain(`\n${name}`);
    }
  },
);

it('counts a broken channel as a stall only when its project has no other', async () => {
  const world = await startWorld('sqlite');
  const [broken, other] = [await world.webhook('broken'), await world.webhook('other')];
  broken.respond = answering(410);
  await world.liveAgent('a');
  await world.run(91 * SECOND);
  await world.run(10 * MINUTE);
  world.server.startLoops();
  await expect.poll(stallOf(world)).toBeUndefined();
  await world.api('DELETE', `/channels/${other.channelId}`);
  await expect.poll(stallOf(world)).toBe('every channel that a project subscribed to outages is broken');
});
