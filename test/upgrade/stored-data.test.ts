import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { PASSWORD, redeem } from '../helpers/accounts.js';
import { ENGINES, temporaryFolder } from '../helpers/databases.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { CLI, cli, installation, serve, start } from '../helpers/programs/processes.js';
import { SECRET, type World } from '../helpers/world.js';
import { releasedInstallation } from './history.js';
import { LAB } from './people.js';
import { type Read, read, readEverything } from './reads.js';
import { lacksRelease, release } from './release.js';

type Installation = Awaited<ReturnType<typeof releasedInstallation>>;

/** Runs a command line against a world, and gives what it printed. */
async function command(main: string, { server, databaseUrl }: World, ...args: string[]) {
  const sqlitePath = /^sqlite:(.+)/.exec(databaseUrl)?.[1];
  const { code, stdout, stderr } = await start(process.execPath, [main, ...args], {
    STILLHERE_URL: server.url,
    STILLHERE_TOKEN: ADMIN_TOKEN,
    STILLHERE_SECRET: SECRET,
    STILLHERE_DATA_DIR: sqlitePath ? dirname(sqlitePath) : temporaryFolder(),
    STILLHERE_DATABASE_URL: sqlitePath ? undefined : databaseUrl,
  }).exited;
  if (code !== 0) throw new Error(`${args.join(' ')} ended with ${code}: ${stdout}${stderr}`);
  return stdout;
}

/** What later versions owe of an answer. They may reword an explanation or a title, may forecast a page better, and the process is another. */
function lasting({ route, answer }: Read) {
  const { version: _version, replicas: _replicas, ...system } = answer;
  if (route.endsWith('/system')) return system;
  if (route.endsWith('/explanation'))
    return {
      ...answer,
      reasons: expect.any(Array),
      recipients: answer.recipients.toSorted((a, b) => a.name.localeCompare(b.name)),
    };
  const isReworded = (name: string) =>
    name === 'pagesAt' || (name === 'title' && route.includes('/incidents'));
  return JSON.parse(JSON.stringify(answer), (name, value) => (isReworded(name) ? undefined : value));
}

async function expectSameAnswers(world: World, reads: Read[], headers: Record<string, string>) {
  for (const old of reads) {
    const answer = await read(world, old.path, headers);
    // An upgrade may add rows of its own to the audit log, which lists the newest first.
    if (old.route.endsWith('/audit')) answer.items = answer.items.slice(-old.answer.items.length);
    if (old.route.endsWith('/audit.csv'))
      expect.soft(answer.split('\n'), old.path).toEqual(expect.arrayContaining(old.answer.split('\n')));
    else expect.soft(answer, old.path).toMatchObject(lasting(old));
  }
}

async function expectPeopleKeepTheirRights(world: World, { users, keys, invitation, reset }: Installation) {
  const logIn = (username: string, password: string) =>
    world.request('POST', '/api/v1/session', { username, password }, {});
  expect((await logIn('olga', PASSWORD)).json).toMatchObject({
    instanceAdmin: false,
    projects: [
      { id: 'default', role: 'operator' },
      { id: 'lab', role: 'viewer' },
    ],
  });
  expect((await logIn('olga', 'not the password at all')).status).toBe(401);

  const mayRead = async (path: string, headers: Record<string, string>) =>
    (await world.request('GET', path, undefined, headers)).status === 200;
  const rights = async (headers: Record<string, string>) => ({
    views: await mayRead(`${P}/agents`, headers),
    administers: await mayRead(`${P}/config`, headers),
    viewsLab: await mayRead(`${LAB}/agents`, headers),
    administersLab: await mayRead(`${LAB}/config`, headers),
  });
  const none = { views: false, administers: false, viewsLab: false, administersLab: false };
  expect(await rights(users.olga.headers)).toEqual({ ...none, views: true, viewsLab: true });
  expect(await rights(users.vic.headers)).toEqual({ ...none, viewsLab: true });
  expect(await rights(bearer(keys.viewer.key))).toEqual({ ...none, views: true });
  expect(await rights(bearer(keys.admin.key))).toEqual({ ...none, viewsLab: true, administersLab: true });
  expect(await rights(bearer(keys.revoked.key))).toEqual(none);

  const joined = await redeem(world, invitation.url, { username: 'newcomer', password: PASSWORD });
  expect(joined.json).toMatchObject({ projects: [{ id: 'default', role: 'viewer' }] });
  const again = await redeem(world, users.ada.invitation.url, { username: 'twin', password: PASSWORD });
  expect(again.status).toBe(404);
  const renewed = await redeem(world, reset.url, { password: 'a password that is new' });
  expect(renewed.json).toMatchObject({ user: { username: 'vic' } });
}

async function expectAgentsKeepTheirCredentials(world: World, { heartbeats, credentials }: Installation) {
  const status = async (path: string) => (await world.ping(path)).status;
  heartbeats.resumeAll();
  await heartbeats.beat(world);
  expect(await status(credentials.overlappingToken)).toBe(200);
  expect(await status(credentials.revokedToken)).toBe(404);
  expect(await status(`${credentials.revokedKey}/worker-9?create=1`)).toBe(404);
  expect(await status(`${credentials.workersKey}/worker-9?create=1`)).toBe(201);
  expect(await world.agent('worker-9')).toMatchObject({ ephemeral: true, labels: { pool: 'workers' } });
  await world.ping(`${credentials.workersKey}/worker-2/goodbye`);
  expect((await world.request('GET', `${P}/agents/worker-2`)).status).toBe(404);
  await world.pass(3_601_000);
  expect(await status(credentials.overlappingToken)).toBe(404);
}

describe.skipIf(lacksRelease())('what the release stored', () => {
  it.each(ENGINES)('reads the same, and its credentials and audit chain work, on %s', async (engine) => {
    const released = await releasedInstallation(engine);
    const { old, users } = released;
    const { cli: oldCli } = await release();
    const { routes, reads } = await readEverything(old, users.ada.headers);
    const bell = await read(old, `${P}/summary`, users.olga.headers);
    const [exported, checkpoint] = await Promise.all([
      command(oldCli, old, 'export'),
      command(oldCli, old, 'audit', 'checkpoint'),
    ]);
    const isUsed = (route: string) => reads.some((at) => at.route === route && at.answer.items?.length !== 0);
    expect(routes.filter((route) => !isUsed(route))).toEqual([]);

    const world = await old.upgrade();
    await expectSameAnswers(world, reads, users.ada.headers);
    expect(await read(world, `${P}/summary`, users.olga.headers)).toMatchObject({ unread: bell.unread });
    expect(parse(await command(CLI, world, 'export'))).toMatchObject(parse(exported));
    expect((await world.api('POST', '/config?dryRun=true&prune=true', parse(exported))).changes).toEqual([]);

    await expectPeopleKeepTheirRights(world, released);
    await expectAgentsKeepTheirCredentials(world, released);
    // By now today's code has added rows, so this verifies a chain that both versions wrote.
    await command(CLI, world, 'audit', 'verify', '--checkpoint', checkpoint.trim());
  });

  it('opens from a data folder, with its secret and admin token, after kill -9', async () => {
    const env = await installation('sqlite');
    const old = await serve(env, (await release()).cli);
    const token = readFileSync(`${env.STILLHERE_DATA_DIR}/admin-token`, 'utf8').trim();
    await call('POST', `${old.url}${P}/agents`, { id: 'a' }, bearer(token));
    await old.end('SIGKILL');

    const { url } = await serve(env);
    expect((await call('GET', `${url}${P}/agents/a`, undefined, bearer(token))).status).toBe(200);
    expect(await cli(env, 'audit', 'verify')).toMatchObject({ code: 0 });
  });
});
