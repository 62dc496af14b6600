import { describe, expect, it } from 'vitest';
import { P } from '../helpers/http.js';
import { lacks } from '../helpers/programs/installed.js';
import { startWorld } from '../helpers/world.js';
import { lacksRelease, release } from './release.js';
import { connectReleased, withoutSockets } from './released-agents.js';

/** The SDK beats each real second. The server's clock is virtual, so no real delay can page. */
async function setUp(way: string) {
  const world = await startWorld('sqlite');
  const fields = { name: 'workers', timeoutSeconds: 3, ephemeral: true };
  const { key } = await world.api('POST', '/enrolment-keys', fields);
  const urls = way === 'socket' ? [world.server.url] : await withoutSockets([world.server.url]);
  const find = async () => (await world.request('GET', `${P}/agents/a`)).json;
  return { world, urls, key, find };
}

/** A real clock that can skip ahead, and that gives answers twenty times as long as the SDK would. */
async function patientClock() {
  const { systemClock } = await (await release()).load('client/clock.js');
  const clock = {
    sleptMs: 0,
    now: (): number => systemClock.now() + clock.sleptMs,
    after(delayMs: number, callback: () => void, options?: object) {
      const isLimit = callback.name === 'abandon' || options;
      return systemClock.after(isLimit ? 20 * delayMs : delayMs, callback, options);
    },
  };
  return clock;
}

describe.skipIf(lacksRelease() || lacks('nginx')).each(['socket', 'http'])(
  'the released SDK, over %s',
  (way) => {
    it('enrols, reports its status, enrols again once forgotten, and says goodbye', async () => {
      const { world, urls, key, find } = await setUp(way);
      const ops = await world.webhook();
      const clock = await patientClock();
      let isHealthy = true;
      const agent = await connectReleased({
        urls,
        key,
        id: 'a',
        name: 'A & B',
        labels: { zone: 'b' },
        status: 'STARTING',
        health: () => isHealthy,
        clock,
      });
      const enrolled = { state: 'online', name: 'A & B', labels: { zone: 'b' }, ephemeral: true };
      await expect.poll(find).toMatchObject({ ...enrolled, status: 'STARTING' });
      agent.setStatus('SUSPENDED');
      await expect.poll(find).toMatchObject({ status: 'SUSPENDED' });

      isHealthy = false;
      await expect.poll(() => agent.errors).toContain('unhealthy');
      clock.sleptMs += 7_200_000;
      await world.run(120_000);
      await world.run(7_200_000);
      expect([await world.list('/agents'), ops.events]).toEqual([[], ['agent.offline a', 'agent.online a']]);
      isHealthy = true;
      await expect.poll(find).toMatchObject({ ...enrolled, status: 'SUSPENDED' });

      await agent.goodbye();
      await world.run(120_000);
      expect([await world.list('/agents'), ops.events.length]).toEqual([[], 2]);
      expect(agent.errors).not.toContain('refused');
    });

    // It tells a refusal from a proxy's error by the text of the problem, or by the socket's close code.
    it('understands that its agent was removed', async () => {
      const { world, urls } = await setUp(way);
      const { token } = await world.api('POST', '/agents', { id: 'a', timeoutSeconds: 3 });
      const { errors } = await connectReleased({ urls, token });
      await expect.poll(() => world.agent('a')).toMatchObject({ state: 'online' });
      await world.api('DELETE', '/agents/a');
      await expect.poll(() => errors).toContain('refused');
    });
  },
);
