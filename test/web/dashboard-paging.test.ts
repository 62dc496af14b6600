import { describe, expect, test } from 'vitest';
import { PHONE } from '../helpers/browser.js';
import { asAdmin } from '../helpers/dashboard.js';
import { lacks } from '../helpers/programs/installed.js';
import { startWorld } from '../helpers/world.js';

describe.skipIf(lacks('chromium'))('the dashboard', () => {
  test('says what holds an agent, and when a held one will page', async () => {
    const world = await startWorld('sqlite');
    const beat = await world.liveFleet('w', 2, { labels: { role: 'w' } });
    await world.liveAgent('db', { labels: { role: 'db' } });
    await world.liveAgent('host');
    await world.liveAgent('app', { parent: 'host' });
    await world.api('POST', '/pools', { name: 'web', selector: { role: 'w' }, minCount: 1 });
    await world.api('POST', '/silences', { reason: 'Move', selector: { role: 'db' }, durationSeconds: 7200 });
    await world.run();
    await world.pass(48_000);
    await beat(1);
    const user = await asAdmin(world);
    await user.sees(/db Late · held, pages in 2 h.*host Late · pages in \d+ s.*w-0 Late · held by its pool/);

    await world.pass(43_000);
    await beat(1);
    await world.run();
    await user.sees('Down 4 3 held');
    await user.sees(/app Down for 1 min · held by its parent.*db Down for 1 min · held, pages in/);
    await user.sees(/host Down for 1 min 1 min ago.*w-0 Down for 1 min · held by its pool/);
    await user.click(/^Open /);
    await user.sees(/\d affected.*app Down for 1 min · held Went silent Held by its parent/);
    await user.page.setViewportSize(PHONE);
    await user.sees('Down 4 3 held');
    expect(await user.faults('main')).toEqual([]);
  });

  test("sets a pool's expected size and stable period, and goes back to the learnt size", async () => {
    const world = await startWorld('sqlite');
    await world.liveFleet('w', 3);
    const user = await asAdmin(world, '/pools');
    await user.click('Add pool');
    await user.page.getByText('More options').click();
    await user.submit(
      { Name: 'web', 'Minimum share in %': '50', 'Expected size': '6', 'Stable period in seconds': '120' },
      'Add',
    );
    await user.sees('web Filling');
    await world.run();
    await user.sees('web Healthy 3 of 6 Set size 3 50%');
    await user.click('Edit web');
    await user.submit({ 'Expected size': '' }, 'Save');
    await user.sees('3 of 3 Learnt size 2 50%');
    expect(await world.list('/pools')).toMatchObject([{ expected: null, stableSeconds: 120 }]);
  });

  test('says when a new job will page, until it is told to wait for its first run', async () => {
    const world = await startWorld('sqlite');
    await world.api('POST', '/agents', { id: 'backup', schedule: { cron: '30 2 * * *' } });
    const user = await asAdmin(world, '/agent?id=backup');
    await user.sees('New · pages in');
    await user.click('Edit');
    await user.page.getByLabel('Wait for its first run').check();
    await user.click('Save');
    await user.sees(/backup New Silence.*First run Waited for/);
  });

  test('marks an incident as ended while a member that it held is still down', async () => {
    const world = await startWorld('sqlite');
    const beat = await world.liveFleet('w', 2);
    await world.api('POST', '/pools', { name: 'web', selector: {}, minCount: 1, stableSeconds: 0 });
    await world.run();
    await world.run(91_000);
    await world.run(61_000);
    for (let round = 0; round < 3; round++) {
      await beat(1);
      await world.run(20_000);
    }
    const [{ id }] = await world.list('/episodes?agentId=w-0');
    const user = await asAdmin(world, `/episodes/${id}`);
    await user.sees('This outage did not page by itself. It is held by its pool.');
    await user.open('Incidents');
    await user.click(/^Ended Pool web is below its minimum/);
    await user.sees(/3 affected.*w-0 Down for \d min · held Went silent Held by its pool/);
  });
});
