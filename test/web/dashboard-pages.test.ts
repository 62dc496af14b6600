import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { CHANNEL_TYPES } from '../../src/delivery/channels/index.js';
import { DESKTOP, PHONE } from '../helpers/browser.js';
import { asAdmin } from '../helpers/dashboard.js';
import { bearer, P } from '../helpers/http.js';
import { lacks } from '../helpers/programs/installed.js';
import { startWorld } from '../helpers/world.js';

describe.skipIf(lacks('chromium'))("the dashboard's pages", () => {
  test('have no axe findings, light on a desktop and dark on a phone', async () => {
    const world = await startWorld('sqlite');
    await world.webhook();
    await world.api('POST', '/rules', {
      name: 'tell',
      trigger: 'worker.offline',
      actions: [{ type: 'notify' }],
      dryRun: true,
    });
    await world.liveAgent('down', { name: 'x'.repeat(200), labels: { zone: 'a' } });
    await world.liveAgent('late', { graceSeconds: 600, labels: { zone: 'b' } });
    await world.liveAgent('online', { timeoutSeconds: 600 });
    await world.api('POST', '/agents', { id: 'new' });
    await world.run(91_000);
    const user = await asAdmin(world);
    const { page } = user;

    const faults: string[] = [];
    const note = (what: string, found: string[]) => faults.push(...found.map((fault) => `${what}: ${fault}`));
    async function checkBothLooks(what: string, within: string) {
      note(what, await user.faults(within));
      await page.setViewportSize(PHONE);
      await page.emulateMedia({ colorScheme: 'dark' });
      note(what, await user.faults(within, 'color-contrast'));
      await page.setViewportSize(DESKTOP);
      await page.emulateMedia({ colorScheme: 'light' });
    }

    await user.click(/^Open x/);
    await user.click(/^Notifications/);
    await checkBothLooks('Agents, an incident and the bell', 'html');
    await page.keyboard.press('Escape');
    await user.region('Agent list').getByRole('link').first().click();
    await user.sees('Would be told');
    await checkBothLooks('An agent', 'main');
    // These are made of the same parts and colours, so only their width is checked again on a phone.
    for (const section of ['Incidents', 'Rules', 'Members', 'Keys', 'Audit log', 'System', 'Channels']) {
      await user.open(section);
      note(section, await user.faults('main'));
      await page.setViewportSize(PHONE);
      note(section, await user.overflow());
      await page.setViewportSize(DESKTOP);
    }
    await user.click('Add subscription');
    await checkBothLooks('A form', 'dialog');
    expect(faults).toEqual([]);
  });

  test('manage channels, rules and keys, and verify and export the audit log', async () => {
    const world = await startWorld('sqlite');
    const receiver = await world.webhook();
    await world.liveAgent('worker-1');
    const user = await asAdmin(world, '/channels');
    const { page } = user;

    await user.button('Add channel').press('Enter');
    await page.getByLabel('Type').selectOption('pagerduty');
    expect(await page.getByLabel('Type').locator('option').count()).toBe(Object.keys(CHANNEL_TYPES).length);
    expect(await page.getByLabel('Routing key').getAttribute('type')).toBe('password');
    user.expected.push(/status of 400 /);
    await user.submit({ Name: 'pager', 'Routing key': 'short' }, 'Add');
    await user.sees('routingKey: must be an integration key');
    await page.keyboard.press('Escape');
    expect(await page.locator(':focus').innerText()).toBe('Add channel');

    await user.open('Rules');
    await user.click('Add rule');
    await user.submit({ Name: 'restart', 'Webhook to call': `${receiver.url}/restart` }, 'Add');
    await user.click('Done');
    await world.run(91_000);
    await user.sees('worker-1 Dry run Would run: webhook');
    await user.click('Edit restart');
    await user.submit({ 'Only agents with these labels': ' zone = eu 1\n\n' }, 'Save');
    await user.click('Go live');
    await user.click('Stop all rules');
    await user.sees('All rules are stopped');
    expect(await world.list('/rules')).toMatchObject([
      { dryRun: false, conditions: { labels: { zone: 'eu 1' } }, actions: [{ type: 'webhook' }] },
    ]);

    const fleet = await world.api('POST', '/enrolment-keys', { name: 'fleet', maxAgents: 1 });
    for (const id of ['first', 'second']) await world.ping(`${fleet.key}/${id}?create=1`);
    await user.open('Keys');
    await user.sees(/1 of 1 5 B of 32 MB Full/);
    await user.click('Change the quotas of fleet');
    await user.submit({ Agents: '2000', 'Ids, names and labels in MB': '64.5' }, 'Save');
    await user.sees(/1 of 2,000 5 B of 64.5 MB Active/);

    await user.click('Add API key');
    await user.submit({ Name: 'script' }, 'Add');
    const key = await user.revealed();
    const status = async () => (await world.request('GET', `${P}/agents`, undefined, bearer(key))).status;
    expect(await status()).toBe(200);
    await user.click('Done');
    await user.click('Revoke script');
    await user.click('Revoke');
    await user.sees('Revoked');
    expect(await status()).toBe(401);

    await user.open('Audit log');
    await user.click('Verify');
    await user.sees('The log is intact');
    const download = page.waitForEvent('download');
    await page.getByRole('link', { name: 'Export CSV' }).click();
    expect(await text(await (await download).createReadStream())).toContain('api_key.revoked');
  });

  test("show a failed job's output as text, and manage silences and pools", async () => {
    const world = await startWorld('sqlite');
    await world.liveFleet('east', 2, { labels: { zone: 'east' } });
    await world.liveFleet('west', 2, { labels: { zone: 'west' } });
    const settings = {
      labels: { role: 'backup' },
      schedule: { cron: '30 2 * * *', timeZone: 'Europe/Berlin' },
      minRunSeconds: 60,
      maxRunSeconds: 7200,
      keywords: { failure: ['<b>Fatal', 'Error'], success: ['OK'], start: [], otherwise: 'failure' },
      postOnly: true,
    };
    const { pingUrl } = await world.api('POST', '/agents', { id: 'backup', ...settings });
    const output = '<img src=x onerror="alert(1)"><b>disk full</b>';
    await fetch(`${pingUrl}/3`, { method: 'POST', body: output });
    await fetch(`${pingUrl}/start?<b>=1`, { method: 'POST' });
    const user = await asAdmin(world, '/agent?id=backup');
    const { page } = user;

    await user.sees(`Exit code 3 Output ${output}`);
    await user.sees(/Running for .*Reported a failure Exit code 3.*30 2 \* \* \* Europe\/Berlin/);
    expect(await user.region('Next runs').locator('time').count()).toBe(5);
    await user.sees(/At 02:30, every day .* Tue 2030-01-01 02:30 \+01:00/);
    await user.sees(/Ignored .* ago: the parameter "<b>"/);
    expect(await page.locator('main').locator('img, b').count()).toBe(0);
    expect(await user.faults('main')).toEqual([]);
    await user.click('Edit');
    await user.submit({ 'Grace in seconds': '600' }, 'Save');
    await user.sees('Grace 10 min');
    expect(await world.agent('backup')).toMatchObject(settings);

    await user.click('Silence');
    await user.sees('Matches 1 agent now backup');
    await user.submit({ Reason: 'Rewiring', 'Agents with these labels': '' }, 'Add');
    await user.sees(/Matches 5 agents now.*Silence the whole project/);
    await page.getByLabel('Agents with these labels').fill('zone=east');
    await user.sees('Matches 2 agents now east-0, east-1');
    expect(await user.faults('dialog')).toEqual([]);
    await user.click('Add');
    await user.sees('The silence is added');
    expect(await world.list('/silences')).toMatchObject([{ selector: { zone: 'east' }, state: 'active' }]);

    await user.open('Pools');
    await user.click('Add pool');
    await user.submit(
      { Name: 'web', 'Members have these labels': 'zone=west', 'Minimum share in %': '57' },
      'Add',
    );
    await user.sees('57% zone=west');
    await world.run();
    await world.run(91_000);
    await world.run(61_000);
    await user.sees(/web Down for .* 0 of 2 Learnt size 2 57%/);
    expect(await user.faults('main')).toEqual([]);

    await user.open('Incidents');
    await user.click(/^Open .*web is below/);
    await user.sees('Below its minimum 0 of 2 members are alive');
    expect(await user.region('3 affected').getByRole('link', { name: 'web' }).getAttribute('href')).toBe(
      '/p/default/pools',
    );
    await user.open('Agents');
    await user.sees(/east-0 Down for \d min · held, pages in/);

    await user.open('Silences');
    await user.click('Add silence');
    await user.click('Recurring');
    await user.submit(
      {
        Reason: 'Nightly',
        'Agents with these labels': 'role=db',
        Schedule: '0 3 * * *',
        'Time zone': 'Asia/Tokyo',
      },
      'Add',
    );
    await user.sees(/Asia\/Tokyo For 1 h each time.*Rewiring By admin zone=east Active/);
    expect(await user.faults('main')).toEqual([]);
    await user.click('End Rewiring');
    await user.click('End now');
    await page.getByLabel('Show ended').check();
    await user.sees('Rewiring By admin zone=east Ended');
  });
});
