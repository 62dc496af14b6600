import { existsSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { ignoredSettings, serverSettings, storageSettings } from '../../src/cli/settings.js';
import { temporaryFolder } from '../helpers/databases.js';
import { ADMIN_TOKEN } from '../helpers/http.js';
import { cli, installation, serve } from '../helpers/programs/processes.js';
import { startWorld } from '../helpers/world.js';

function fileWith(text: string) {
  const path = `${temporaryFolder()}/secret`;
  writeFileSync(path, text);
  return path;
}

const SERVICE_LINKS = {
  STILLHERE_PORT: 'tcp://10.96.0.7:7477',
  STILLHERE_PORT_7477_TCP_ADDR: '10.96.0.7',
  STILLHERE_SERVICE_HOST: '10.96.0.7',
  STILLHERE_SERVICE_PORT_HTTP: '7477',
  STILLHERE_POSTGRES_PORT: 'tcp://10.96.0.8:5432',
};

it('reads a setting from a file, as an editor saves it', () => {
  const env = {
    STILLHERE_DATABASE_URL_FILE: fileWith('\uFEFFpostgres://db/a\r\n'),
    STILLHERE_PREVIOUS_SECRETS_FILE: fileWith(`${'a'.repeat(16)}\r\n${'b'.repeat(16)}\r\n`),
  };
  expect(storageSettings(env)).toMatchObject({
    databaseUrl: 'postgres://db/a',
    previousSecrets: ['a'.repeat(16), 'b'.repeat(16)],
  });
  expect(ignoredSettings(env)).toEqual([]);
});

it('refuses a file that is missing, empty or contradicted, and does not fall back on SQLite', () => {
  const read = (env: Record<string, string>) => () => storageSettings(env);
  expect(read({ STILLHERE_DATABASE_URL_FILE: 'postgres://a:hunter2@db' })).toThrow(
    /^STILLHERE_DATABASE_URL_FILE: must be the path of a file that this user can read \(ENOENT\)$/,
  );
  expect(read({ STILLHERE_DATABASE_URL_FILE: fileWith('\n') })).toThrow('the file is empty');
  expect(read({ STILLHERE_SECRET: 'a', STILLHERE_SECRET_FILE: fileWith('b') })).toThrow('unset one of them');
});

it.each([
  ['postgres://a:hunter#2@db/a', 'percent-encode them'],
  ['postgres://a:2024#hunter@db/a', 'percent-encode them'],
  ['postgres://a:hunter?2@db/a', 'percent-encode them'],
  ['postgres://a:a@b?hunter@db/a', 'percent-encode them'],
  ['postgres://a:hunter@db/a?connect_timeout=5s', 'whole seconds'],
  ['postgres://a:12/hunter@db/a', 'percent-encode them'],
  ['postgres://a:p@ss/hunter@db/a', 'percent-encode them'],
  ['postgres://a:hunter@db1:5432,db2:5432/a', 'must name one host'],
  ['postgres://a:hunter@db:port/a', 'must look like postgres://user'],
  ['postgres://a:hunter@db/a?sslmode=on', 'none of disable'],
  ['"postgres://a:hunter@db/a"', 'Its value has quotes'],
])('says what is wrong with the database URL %s', (url, reason) => {
  const read = () => storageSettings({ STILLHERE_DATABASE_URL: url });
  expect(read).toThrow(reason);
  expect(read).not.toThrow('hunter');
});

it.each([
  'postgres://a:p%23ss@db:5432/a',
  'postgresql://a:p@ss@[::1]/a',
  'postgres://db:5432/a?user=me@server&password=a',
  'postgres:///a?host=/run/postgresql',
  'postgres://a@/a?host=/run/postgresql',
])('takes the database URL %s', (url) => {
  expect(ignoredSettings({ STILLHERE_DATABASE_URL: url })).toEqual([]);
});

it("takes Kubernetes' variables for a Service as no settings at all", () => {
  expect([serverSettings(SERVICE_LINKS).port, ignoredSettings(SERVICE_LINKS)]).toEqual([7477, []]);
});

it('names what it does not use', () => {
  const env = {
    STILLHERE_DATABASE_URI: 'a',
    STILLHERE_DATABASE: 'a',
    stillhere_port: '1',
    STILLHERE_COLOUR: 'red',
    STILLHERE_DATABASE_URL: 'postgres://db/a?schema=ops&sslmode=require',
  };
  expect(ignoredSettings(env)).toEqual([
    'STILLHERE_DATABASE_URI is not a setting, and is ignored. Did you mean STILLHERE_DATABASE_URL?',
    expect.stringContaining('Did you mean STILLHERE_DATABASE_URL?'),
    expect.stringContaining('Did you mean STILLHERE_PORT?'),
    expect.stringContaining('STILLHERE_COLOUR is not a setting'),
    expect.stringMatching(/"schema" is ignored.*ALTER ROLE/),
  ]);
});

it('reports an unknown setting when it starts, and in doctor', async () => {
  const env = await installation('sqlite', { STILLHERE_TIMEOUT: '5', STILLHERE_LOG_LEVEL: 'error' });
  const server = await serve(env);
  for (const text of [server.output.stderr, (await cli(env, 'doctor')).stdout])
    expect(text).toContain('STILLHERE_TIMEOUT is not a setting');
});

const preloading = (name: string) => `--import=${fileURLToPath(new URL(name, import.meta.url))}`;

it('starts for a user who has no home', async () => {
  const env = await installation('sqlite', { NODE_OPTIONS: preloading('no-home.js') });
  const { url } = await serve(env);
  expect(existsSync(`${env.STILLHERE_DATA_DIR}/stillhere.db`)).toBe(true);
  const remote = { NODE_OPTIONS: env.NODE_OPTIONS, STILLHERE_URL: url, STILLHERE_TOKEN: 'a' };
  expect((await cli(remote, 'agents', 'list')).stderr).toContain('refused the token');
});

it.each([
  [['agents', 'add', 'a', '--timeout', '1m', '--timeout=2m'], "'--timeout' is given twice"],
  [['agents', 'set', 'a', '--parent', 'b', '--no-parent'], "'--parent' is given twice"],
  [['export', '-o', 'a', '--output', 'b'], "'--output' is given twice"],
  [['agents', 'add', 'a', '--grace', '1M'], 'minutes or months'],
])('refuses %j', async (args, reason) => {
  expect(await cli({}, ...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) });
});

it('sets keywords one kind at a time, and names a setting that has no effect', async () => {
  const world = await startWorld('sqlite');
  const env = { STILLHERE_URL: world.server.url, STILLHERE_TOKEN_FILE: fileWith(ADMIN_TOKEN) };
  const keywords = ['--failure-keyword', 'Fatal', '--failure-keyword', 'Error'];
  const added = await cli(
    env,
    'agents',
    'add',
    'a',
    '--cron',
    '@daily',
    '--timeout',
    '5 minutes',
    ...keywords,
  );
  expect(added.stderr).toBe('stillhere: a ignores its timeout, since it has a schedule.\n');
  await cli(
    env,
    'agents',
    'set',
    'a',
    '--no-timeout',
    '--success-keyword',
    'OK',
    '--cron',
    'TZ=Asia/Tokyo @daily',
  );
  expect(await world.agent('a')).toMatchObject({
    keywords: { failure: ['Fatal', 'Error'], success: ['OK'], otherwise: 'log' },
    schedule: { timeZone: 'Asia/Tokyo' },
    ignored: [],
  });
});

it('refuses a filter that the API does not have', async () => {
  const world = await startWorld('sqlite');
  await expect(world.api('GET', '/agents?stat=offline')).rejects.toThrow(/400.*stat/);
});
