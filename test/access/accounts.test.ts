import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../src/support/time.js';
import { member, PASSWORD, redeem, sessionOf, setupLink } from '../helpers/accounts.js';
import { ENGINES } from '../helpers/databases.js';
import { bearer, call, P } from '../helpers/http.js';
import { CLI, cli, installation, serve, start } from '../helpers/programs/processes.js';
import { startWorld, type World } from '../helpers/world.js';

function logIn(world: World, username: string, password: string, headers = {}) {
  return world.request('POST', '/api/v1/session', { username, password }, headers);
}

const statusOf = async (world: World, headers) =>
  (await world.request('GET', `${P}/agents`, undefined, headers)).status;

describe.each(ENGINES)('accounts on %s', (engine) => {
  it('makes one first admin from one of the set-up links, with a guarded cookie', async () => {
    const world = await startWorld(engine, { publicUrl: 'https://example.com/ops' });
    const links = [await setupLink(world), await setupLink(world)];
    expect((await redeem(world, links[0], { username: 'first', password: 'short' })).json.detail).toMatch(
      /^password: /,
    );
    const replies = await Promise.all(
      links.map((url, at) => redeem(world, url, { username: `Admin${at}`, password: PASSWORD })),
    );
    const [won, lost] = replies.toSorted((a, b) => a.status - b.status);
    expect([won.json.instanceAdmin, lost.status]).toEqual([true, 404]);
    expect(won.headers['set-cookie']).toMatch(/; Path=\/ops; HttpOnly; Secure; SameSite=Lax$/);
    expect(
      JSON.stringify(await world.db.query.selectFrom('stillhere_users').selectAll().execute()),
    ).toContain('scrypt$32768$');

    const { cookie } = sessionOf(won);
    expect((await world.request('POST', `${P}/agents`, { id: 'a' }, { cookie })).json.detail).toContain(
      'X-Stillhere-CSRF',
    );
    expect((await world.request('POST', `${P}/agents`, { id: 'a' }, sessionOf(won))).status).toBe(201);
    expect(await world.list('/audit')).toMatchObject([{ actor: `user:${won.json.user.username}` }]);
    expect((await world.request('DELETE', `/api/v1/users/${won.json.user.id}`)).json.detail).toContain(
      'last instance admin',
    );
    await world.pass(30 * DAY);
    expect(await statusOf(world, { cookie })).toBe(401);
  });

  it('takes an invitation once, and takes rights and links away with the membership', async () => {
    const world = await startWorld(engine);
    const { id, headers } = await member(world, 'admin');
    await world.request('POST', '/api/v1/projects', { id: 'other' });
    const { url } = (await world.request('POST', '/api/v1/projects/other/invitations', { role: 'viewer' }))
      .json;
    expect((await redeem(world, url, { username: 'admin', password: 'someone else entirely' })).status).toBe(
      409,
    );
    expect((await redeem(world, url, {}, headers)).json.projects.map((project) => project.role)).toEqual([
      'admin',
      'viewer',
    ]);
    expect((await redeem(world, url, {}, headers)).status).toBe(404);

    const backDoor = (await world.request('POST', `${P}/invitations`, { role: 'admin' }, headers)).json.url;
    await world.api('DELETE', `/members/${id}`);
    expect([await statusOf(world, headers), (await redeem(world, backDoor, {}, headers)).status]).toEqual([
      403, 404,
    ]);
  });

  it('leaves nothing that the old password opened or made after a reset', async () => {
    const world = await startWorld(engine);
    const { id, headers } = await member(world, 'admin');
    const backDoor = (await world.request('POST', `${P}/invitations`, { role: 'admin' }, headers)).json.url;
    const { url } = (await world.request('POST', `/api/v1/users/${id}/password-reset`)).json;
    const [, racing] = await Promise.all([
      redeem(world, url, { password: 'a different password' }),
      logIn(world, 'admin', PASSWORD),
    ]);
    expect([await statusOf(world, sessionOf(racing)), (await redeem(world, backDoor)).status]).toEqual([
      401, 404,
    ]);
  });

  it('lets no key make credentials, and nobody take the name of a built-in actor', async () => {
    const world = await startWorld(engine);
    const key = bearer((await world.api('POST', '/api-keys', { name: 'k', role: 'admin' })).key);
    expect((await world.request('POST', `${P}/api-keys`, { name: 'more', role: 'admin' }, key)).status).toBe(
      403,
    );
    expect((await world.request('POST', `${P}/invitations`, { role: 'admin' }, key)).status).toBe(403);
    expect(
      (await redeem(world, await setupLink(world), { username: 'system', password: PASSWORD })).json.detail,
    ).toContain('reserved');
  });

  it('ends an API key when it expires or is revoked', async () => {
    const world = await startWorld(engine);
    const expiring = await world.api('POST', '/api-keys', {
      name: 'ci',
      role: 'viewer',
      expiresAt: '2030-01-01T02:00:00+01:00',
    });
    const revoked = await world.api('POST', '/api-keys', { name: 'old', role: 'viewer' });
    await world.api('DELETE', `/api-keys/${revoked.id}`);
    expect([await statusOf(world, bearer(expiring.key)), await statusOf(world, bearer(revoked.key))]).toEqual(
      [200, 401],
    );
    await world.pass(HOUR);
    expect(await statusOf(world, bearer(expiring.key))).toBe(401);
  });
});

it.each([
  [[], 429],
  [['127.0.0.1'], 200],
])(
  'limits failed logins, believing forwarded addresses only from the proxies %j',
  async (trustedProxies, fromElsewhere) => {
    const world = await startWorld(ENGINES.at(-1) ?? 'sqlite', { trustedProxies });
    await member(world, 'viewer');
    const from = (address: string) => ({ 'x-forwarded-for': address });
    expect((await logIn(world, 'viewer', 'wrong', from('192.0.2.1'))).status).toBe(401);
    await world.db.query.updateTable('stillhere_login_attempts').set({ count: 9 }).execute();
    const racing = await Promise.all([1, 2, 3].map(() => logIn(world, 'viewer', 'wrong', from('192.0.2.1'))));
    expect(racing.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([401, 429, 429]);
    expect((await logIn(world, 'viewer', PASSWORD, from('192.0.2.2'))).status).toBe(fromElsewhere);
    await world.pass(15 * MINUTE);
    expect((await logIn(world, ' Viewer ', PASSWORD, from('192.0.2.1'))).status).toBe(200);
  },
);

it('prints a set-up link at first start, and resets a password from the command line', async () => {
  const env = await installation('sqlite');
  const { url, output } = await serve(env);
  const use = (text: string, fields) =>
    call('POST', `${url}/api/v1/links/redeem`, { token: /join#(\S+)/.exec(text)?.[1], ...fields });
  const before = sessionOf(await use(output.stdout, { username: 'admin', password: PASSWORD }));
  const { stdout } = await cli(env, 'users', 'reset-password', 'Admin');
  expect((await use(stdout, { password: 'a different password' })).status).toBe(200);
  expect((await call('GET', `${url}/api/v1/session`, undefined, before)).status).toBe(401);
  expect(
    (await call('POST', `${url}/api/v1/session`, { username: 'admin', password: 'a different password' }))
      .status,
  ).toBe(200);
});

it('runs a demo with a live fleet and a link that logs in', async () => {
  const { child, output, exited } = start(process.execPath, [CLI, 'demo']);
  await expect.poll(() => output.stdout).toContain('/join#');
  const [, url, token] = /(\S+)\/join#(\S+)/.exec(output.stdout) ?? [];
  const headers = sessionOf(await call('POST', `${url}/api/v1/links/redeem`, { token }));
  await expect
    .poll(async () => (await call('GET', `${url}${P}/summary`, undefined, headers)).json.agents.online)
    .toBeGreaterThan(100);
  child.kill('SIGINT');
  expect(await exited).toMatchObject({ code: 0 });
});
