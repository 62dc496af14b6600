import { expect, it } from 'vitest';
import { DAY, HOUR } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

it.each(ENGINES)(
  'pages for a job that is due once, and then says that it never will again, on %s',
  async (engine) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const silence = { reason: 'patching', selector: {} };
    const file = { silences: [{ ...silence, name: 'once', schedule: '2030-01-03 00:00', duration: '1h' }] };
    await world.api('POST', '/config', file);
    await world.api('POST', '/silences', { ...silence, schedule: '0 3 * * SUN', durationSeconds: 3600 });
    const { token } = await world.api('POST', '/agents', { id: 'a', schedule: '2030-01-01 01:00' });
    await world.run(3 * HOUR);
    await world.ping(token);
    await world.run(3 * DAY);
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
    expect(await world.list('/agents')).toMatchObject([
      { pagesAt: null, nextRuns: [], ignored: [{ what: 'its schedule, which has no time to come' }] },
    ]);
    expect((await world.api('POST', '/config', file)).changes).toEqual([]);
  },
);
