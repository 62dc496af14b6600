import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { findScheduleFaults } from '../../src/reports/coverage.js';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

const HOURLY = { cron: '0 * * * *', timeZone: 'Europe/Berlin' };
/** As a newer version of Node, with more time zones, could have stored it. */
const UNKNOWN = JSON.stringify({ ...HOURLY, timeZone: 'Mars/Tharsis' });

describe.each(ENGINES)('a time zone that Node does not know, on %s', (engine) => {
  it("in a job stops no other page, not even its child's, and is reported", async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('job', { schedule: HOURLY });
    await world.liveAgent('worker', { parent: 'job' });
    await world.db.query.updateTable('agents').set({ schedule: UNKNOWN }).where('id', '=', 'job').execute();
    await world.run(91 * SECOND);
    expect(hook.events).toEqual(['agent.offline worker']);
    expect(await world.list('/agents')).toMatchObject([{ id: 'job', nextRuns: [] }, { id: 'worker' }]);
    expect(JSON.stringify(world.logged)).toContain("A job's schedule cannot be read");
    expect(await findScheduleFaults(world.db)).toEqual([
      expect.stringMatching(/ignored.*: default\/job \(Mars\/Tharsis\)$/),
    ]);
  });

  it('in a silence hides nothing, and is reported', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const { id } = await world.api('POST', '/silences', {
      selector: {},
      reason: 'x',
      schedule: HOURLY,
      durationSeconds: 3600,
    });
    await world.db.query.updateTable('stillhere_silences').set({ schedule: UNKNOWN }).execute();
    await world.liveAgent('worker');
    await world.run(91 * SECOND);
    expect(hook.events).toEqual(['agent.offline worker']);
    expect(await findScheduleFaults(world.db)).toEqual([
      expect.stringContaining(`: default/${id} (Mars/Tharsis)`),
    ]);
  });
});

it('reports a stored abbreviation, which Node may read as another place', async () => {
  const world = await startWorld('sqlite');
  await world.api('POST', '/agents', { id: 'job', schedule: HOURLY });
  await sql`update agents set schedule = ${JSON.stringify({ ...HOURLY, timeZone: 'BST' })}`.execute(
    world.db.query,
  );
  expect(await findScheduleFaults(world.db)).toEqual([
    expect.stringMatching(/write Europe\/London: default\/job \(BST\)$/),
  ]);
});
