import { describe, expect, test } from 'vitest';
import { redeem } from '../helpers/accounts.js';
import { asAdmin, join, PASSWORD, setUp, visit } from '../helpers/dashboard.js';
import { freePort } from '../helpers/net/ports.js';
import { lacks } from '../helpers/programs/installed.js';
import { startNginx } from '../helpers/programs/nginx.js';
import { start } from '../helpers/programs/processes.js';
import { startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

async function behindNginx() {
  const port = await freePort();
  const nginx = await startNginx(
    `location /watch/ { proxy_pass http://127.0.0.1:${port}/; } location / { return 404; }`,
  );
  return startWorld('sqlite', { port, publicUrl: `${nginx.url}/watch` });
}

describe.skipIf(lacks('chromium', 'nginx', 'curl'))('the dashboard', () => {
  test.for([
    ['directly', () => startWorld('sqlite')],
    ['behind nginx under a sub-path', behindNginx],
  ] as const)('leads from set-up through an outage to its recovery, %s', async ([, begin]) => {
    const world = await begin();
    const receiver = await startReceiver();
    const user = await setUp(world);
    const { page } = user;

    await user.submit({ 'Agent ID': 'worker-1' }, 'Get its curl line');
    await user.sees('Waiting for the first heartbeat');
    const line = await user.revealed();
    const beat = async () => expect((await start('sh', ['-c', line]).exited).stdout).toBe('OK');
    await beat();
    await user.sees('The first heartbeat arrived');
    await user.click('Show agents');

    await user.sees('Nobody would be paged');
    await page.getByRole('link', { name: 'Set up a channel' }).click();
    await user.click('Add channel');
    await page.getByLabel('Type').selectOption('webhook');
    await user.submit({ Name: 'ops', URL: `${receiver.url}/hook` }, 'Add');
    expect(await user.revealed()).toMatch(/^whsec_/);
    await user.click('Done');
    await page.getByText('Nobody would be paged').waitFor({ state: 'detached' });
    await user.click('Send test');
    await user.sees('The test reached ops');

    await user.open('Agents');
    await world.run(48_000);
    await user.sees(/worker-1 Late · pages in 4\d s/);
    await world.run(43_000);
    await user.sees('worker-1 Down for 1 min');

    await user.click('Notifications, 1 unread');
    await user.click('Mark all read');
    await user.button('Notifications').waitFor();
    await page.getByRole('link', { name: 'worker-1 is down' }).click();
    await user.sees(/Outage to ops Delivered Attempt 1/);
    await user.click('Acknowledge');
    await user.sees('Acknowledged by admin');

    await beat();
    await world.run(1000);
    await page.reload();
    await user.sees(/worker-1 is down.* Ended .*Recovery to ops Delivered/);
    expect(page.url()).toBe(
      `${world.server.publicUrl}/p/default/incidents/${(await world.list('/incidents'))[0].id}`,
    );
  });

  test('says within 15 s that it is stale, shows no green, and catches up unaided', async () => {
    const world = await startWorld('sqlite', { port: await freePort() });
    await world.liveAgent('worker-1');
    const user = await asAdmin(world);
    const { page } = user;
    user.expected.push(/ERR_CONNECTION|ERR_EMPTY_RESPONSE|status of (404|503) /);
    const dotColour = () =>
      page.evaluate('getComputedStyle(document.querySelector(".liveness .dot")).backgroundColor');
    await user.sees('worker-1 Online');
    const green = await dotColour();

    await world.stop();
    await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 14_000);
    await page.getByText(/This page is stale. No update from the server since .*\d:\d\d/).waitFor();
    await page.clock.resume();
    await user.sees('worker-1 Was online');
    expect(await dotColour()).not.toBe(green);

    await world.start();
    await world.liveAgent('worker-2');
    await user.sees(/Live .*worker-1 Online .*worker-2 Online/);

    // The summary still arrives, but a proxy's error page takes the place of the list.
    await page.route('**/agents?*', (route) => route.fulfill({ status: 404, body: 'Not Found' }));
    await user.sees('This page is stale');
    await page.unrouteAll();
    await user.sees(/Live .*worker-1 Online/);
  });

  test("shows a name full of markup as text, and follows an alert's link through the login", async () => {
    const world = await startWorld('sqlite');
    const name = `<img src=x onerror="alert(1)"><b>&amp;'</b>`;
    const id = 'rack/7?a=1&b=%20#"007"';
    await world.liveAgent(id, { name, labels: { zone: '<script>alert(1)</script>' } });
    await world.run(91_000);
    const [episode] = await world.list('/episodes');
    const invitation = await world.api('POST', '/invitations', { role: 'operator' });
    await redeem(world, invitation.url, { username: 'operator', password: PASSWORD });

    const user = await visit(`${world.server.url}/p/default/episodes/${episode.id}`);

    await user.submit({ Username: 'operator', Password: 'not the password' }, 'Log in');
    await user.sees('The username or the password is wrong');
    await user.submit({ Password: PASSWORD }, 'Log in');
    await user.sees(`Outage of ${name}`);
    await user.click('Acknowledge');
    await user.sees('Acknowledged by operator');

    await user.page.getByRole('link', { name, exact: true }).first().click();
    await user.page.reload();
    await user.sees(`ID ${id}`);
    await user.sees('It is down. It was silent for');
    await user.open('Agents');
    await user.sees('<script>alert(1)</script> All 1 down');
    expect(await user.page.locator('main').locator('img, b, script').count()).toBe(0);

    user.expected.push(/status of 401 /);
    await user.page.context().clearCookies();
    await user.sees('Log in');
  });

  test('keeps filters in the URL, scrolls a long list, and offers a viewer nothing to change', async () => {
    const world = await startWorld('sqlite');
    const beat = await world.liveFleet('east', 130, { labels: { zone: 'east' } });
    await world.liveFleet('west', 12, { labels: { zone: 'west' } });
    await world.pass(80_000);
    await beat();
    await world.run(11_000);
    const user = await join((await world.api('POST', '/invitations', { role: 'viewer' })).url, 'viewer');
    const { page } = user;
    const rows = user.region('Agent list').getByRole('link');

    await user.sees(/12 agents are down.*east All 130 online west All 12 down/);
    expect(await user.button(/Acknowledge|Add agent/).count()).toBe(0);
    await expect
      .poll(async () => {
        await page.mouse.wheel(0, 3000);
        return rows.last().innerText();
      })
      .toContain('west-9');
    expect(await rows.count()).toBeLessThan(50);

    await user.click(/^west/);
    await user.click(/^Down/);
    await page.getByRole('searchbox').fill('ST-1');
    await page.waitForURL(/search=/);
    expect(Object.fromEntries(new URL(page.url()).searchParams)).toEqual({
      search: 'ST-1',
      condition: 'down',
      label: 'zone=west',
    });
    await page.reload();
    await expect.poll(() => rows.locator('strong').allInnerTexts()).toEqual(['west-1', 'west-10', 'west-11']);

    for (const section of ['Pools', 'Channels', 'Rules', 'Silences', 'Members', 'System']) {
      await user.open(section);
      expect(await page.getByRole('main').getByRole('button').count()).toBe(0);
    }
  });
});
