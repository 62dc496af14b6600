import { describe, expect, it } from 'vitest';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { startAgent } from '../helpers/agents.js';
import { lacks } from '../helpers/programs/installed.js';
import { PASS_UPGRADES, startNginx } from '../helpers/programs/nginx.js';
import { startWorld } from '../helpers/world.js';

/** With no grace, so that any silence as long as the timeout is an episode. */
async function setUp() {
  const world = await startWorld('sqlite');
  const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', graceSeconds: 0 });
  const proxy = (directives: string) => `location /watch/ { proxy_pass ${world.server.url}/; ${directives} }`;
  return {
    world,
    proxy,
    enrolment: { key, id: 'a é?', labels: { zone: 'b' }, status: 'SUSPENDED' } as const,
  };
}

describe.skipIf(lacks('nginx'))('the SDK behind nginx, on a sub-path', () => {
  it('has no episode while every socket is cut every 4 s', async () => {
    const { world, proxy, enrolment } = await setUp();
    const nginx = await startNginx(proxy(PASS_UPGRADES));
    const { clock, errors, close } = startAgent({ url: `${nginx.url}/watch`, ...enrolment }, world);
    for (let cuts = 0; cuts < 12; cuts++) {
      await clock.pass(4 * SECOND);
      expect(await world.agent('a é?')).toMatchObject({ state: 'online', status: 'SUSPENDED' });
      await nginx.restart();
      await expect.poll(() => clock.untilNext).toBeLessThanOrEqual(SECOND);
    }
    expect([await world.list('/episodes'), errors, nginx.requests()]).toEqual([[], [], []]);
    await close();
    await world.run(31 * SECOND);
    expect(await world.list('/episodes')).toHaveLength(1);
  });

  it.each([
    ['drops the Upgrade header', '', '404'],
    ['forbids upgrades', 'if ($http_upgrade) { return 403; }', '403'],
    ['hangs up on upgrades', 'if ($http_upgrade) { return 444; }', '444'],
    ['strips the token', `${PASS_UPGRADES} proxy_set_header Authorization "";`, '401'],
  ])('has no episode while it %s, and upgrades once it can', async (_how, directives, status) => {
    const { world, proxy, enrolment } = await setUp();
    const nginx = await startNginx(proxy(directives));
    const { clock, errors } = startAgent({ url: `${nginx.url}/watch/`, ...enrolment }, world);
    await clock.pass(2 * MINUTE);
    expect(await world.agent('a é?')).toMatchObject({
      state: 'online',
      status: 'SUSPENDED',
      labels: { zone: 'b' },
    });
    expect(nginx.requests()[0]).toBe(`${status} /watch/ws`);
    const pings = () => nginx.requests().filter((line) => line.includes('/ping/')).length;
    await expect.poll(pings).toBe(12);
    expect(nginx.requests().length - pings()).toBeLessThan(8);

    await nginx.restart(proxy(PASS_UPGRADES));
    await clock.pass(5 * MINUTE + 10 * SECOND);
    const before = pings();
    await clock.pass(MINUTE);
    expect([pings(), await world.list('/episodes'), errors]).toEqual([before, [], []]);
  });

  it('pings for an id with a slash when the path is passed on whole', async () => {
    const world = await startWorld('sqlite', { publicUrl: 'http://127.0.0.1/watch' });
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const nginx = await startNginx(`location /watch/ { proxy_pass ${world.server.url}; }`);
    await startAgent({ url: `${nginx.url}/watch`, key, id: 'a/b' }).clock.pass(SECOND);
    expect(await world.agent('a/b')).toMatchObject({ state: 'online' });
  });

  it('does not bring back a removed agent over HTTP', async () => {
    const { world, proxy, enrolment } = await setUp();
    const nginx = await startNginx(proxy(''));
    const { clock, codes } = startAgent({ url: `${nginx.url}/watch`, ...enrolment });
    await clock.pass(SECOND);
    await world.api('DELETE', `/agents/${encodeURIComponent('a é?')}`);
    await clock.pass(MINUTE);
    expect([await world.list('/agents'), codes()]).toEqual([[], ['refused']]);
  });
});
