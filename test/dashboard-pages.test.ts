import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { CHANNEL_TYPES } from '../src/notifications/channels/index.js';
import { DESKTOP, PHONE } from './support/browser.js';
import { setUp } from './support/dashboard.js';
import { bearer, P } from './support/http.js';
import { lacks } from './support/programs.js';
import { startWorld } from './support/world.js';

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
    const user = await setUp(world);
    const { page } = user;

    const faults: string[] = [];
    async function check(what: string) {
      const light = await user.faults();
      await page.setViewportSize(PHONE);
      await page.emulateMedia({ colorScheme: 'dark' });
      faults.push(
        ...[...light, ...(await user.faults('color-contrast'))].map((fault) => `${what}: ${fault}`),
      );
      await page.setViewportSize(DESKTOP);
      await page.emulateMedia({ colorScheme: 'light' });
    }

    await user.click(/^Open x/);
    await user.click(/^Notifications/);
    await check('Agents, an incident and the bell');
    await page.keyboard.press('Escape');
    await user.region('Agent list').getByRole('link').first().click();
    await user.sees('Would hear');
    await check('An agent');
    for (const section of ['Incidents', 'Rules', 'Members', 'Keys', 'Audit log', 'System', 'Channels']) {
      await user.open(section);
      await check(section);
    }
    await user.click('Add subscription');
    await check('A form');
    expect(faults).toEqual([]);
  });

  test('manage channels, rules and keys, and verify and export the audit log', async () => {
    const world = await startWorld('sqlite');
    const receiver = await world.webhook();
    await world.liveAgent('worker-1');
    const user = await setUp(world);
    const { page } = user;

    await user.open('Channels');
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

    await user.open('Keys');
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
});
