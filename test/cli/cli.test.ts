import { chownSync, readdirSync, statSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { serverSettings, storageSettings } from '../../src/cli/settings.js';
import { engineFor, openDatabase } from '../../src/db/open.js';
import { ENGINES } from '../helpers/databases.js';
import { call } from '../helpers/http.js';
import { cli, installation, serve } from '../helpers/programs/processes.js';
import { startReceiver } from '../helpers/receiver.js';

describe('settings', () => {
  it("reads z4j's names, fractions and values with stray spaces, and prefers its own names", () => {
    const settings = serverSettings({
      Z4J_AGENT_OFFLINE_TIMEOUT_SECONDS: '0.5\r',
      Z4J_AGENT_OFFLINE_ALERT_GRACE_SECONDS: '5',
      STILLHERE_AGENT_OFFLINE_ALERT_GRACE_SECONDS: '0',
      STILLHERE_AGENT_HEALTH_SWEEP_SECONDS: '',
    });
    expect(settings).toMatchObject({ defaults: { timeoutMs: 500, graceMs: 0 }, sweepMs: 10_000, port: 7477 });
  });

  it.each([
    ['STILLHERE_AGENT_OFFLINE_TIMEOUT_SECONDS', '30s'],
    ['Z4J_AGENT_OFFLINE_TIMEOUT_SECONDS', '0'],
    ['STILLHERE_AGENT_OFFLINE_ALERT_GRACE_SECONDS', '-1'],
    ['STILLHERE_PORT', '70000'],
    ['STILLHERE_PUBLIC_URL', 'example.com'],
    ['STILLHERE_SECRET', 'hunter2'],
    ['STILLHERE_DATABASE_URL', 'mysql://user:hunter2@127.0.0.1/db'],
  ])('stops with one line that names a bad %s', async (name, value) => {
    const { code, stderr } = await cli(await installation('sqlite', { [name]: value }), 'serve');
    expect(code).toBe(1);
    expect(stderr).toMatch(new RegExp(`^stillhere: ${name}: must .*\n$`));
    expect(stderr).not.toContain('hunter2');
  });
});

it('sets up a job, a pool and a silence', async () => {
  const env = await installation('sqlite');
  await serve(env);
  const outputOf = async (line: string, ...more: string[]) =>
    (await cli(env, ...line.split(' '), ...more)).stdout;
  await outputOf('agents add backup --label zone=b --time-zone Europe/Berlin --cron', '30 2 * * *');
  const [job, , silence] = await Promise.all([
    outputOf('agents set backup --grace 30m'),
    outputOf('pools add b --label zone=b --min-share 0.8'),
    outputOf('silences add upgrade --label zone=b --for 2h'),
  ]);
  expect(job).toMatch(
    /\(At 02:30, every day\)\nNext runs +(\w{3} [\d-]+ 0[23]:[03]0 \+0[12]:00(, )?){5}\n[^]*Grace +30 min/,
  );
  expect(silence).toContain('It matches 1: backup.');
  expect(await Promise.all([outputOf('pools list'), outputOf('silences list')])).toEqual([
    expect.stringMatching(/b +filling +0 +1 +80% +learnt/),
    expect.stringMatching(/active +zone=b .* local-admin +upgrade/),
  ]);
});

it('changes half a schedule, and clears what an agent was given', async () => {
  const env = await installation('sqlite');
  await serve(env);
  const set = async (...flags: string[]) =>
    JSON.parse((await cli(env, 'agents', 'set', 'job', '--json', ...flags)).stdout);
  await cli(env, 'agents', 'add', 'host');
  await cli(
    env,
    ...'agents add job --parent host --ephemeral --post-only --time-zone Asia/Tokyo --cron'.split(' '),
    '0 2 * * *',
  );
  expect(await set('--cron', '0 3 * * *')).toMatchObject({
    schedule: { cron: '0 3 * * *', timeZone: 'Asia/Tokyo' },
    parent: 'host',
    ephemeral: true,
    postOnly: true,
  });
  expect((await set('--time-zone', 'Europe/Berlin')).schedule).toEqual({
    cron: '0 3 * * *',
    timeZone: 'Europe/Berlin',
  });
  expect(await set('--no-cron', '--no-parent', '--no-ephemeral', '--no-post-only')).toMatchObject({
    schedule: null,
    parent: null,
    ephemeral: false,
    postOnly: false,
  });
  expect((await cli(env, 'agents', 'list', '--state', 'offline')).stdout).toBe('No agents match.\n');
});

it("prints an enrolment key's whole ping URL", async () => {
  const env = await installation('sqlite');
  await serve(env);
  const { stdout } = await cli(env, 'enrolment-keys', 'add', 'workers');
  const url = stdout.trim().split('pings ')[1].replace('<its id>', 'w1');
  expect((await call('GET', url)).status).toBe(201);
});

it('fixes a channel in place, and names the option that is wrong', async () => {
  const env = await installation('sqlite');
  await serve(env);
  const run = (line: string) => cli(env, ...line.split(' '));
  const [old, fixed] = [await startReceiver(), await startReceiver()];
  const [added, conflict, migration] = await Promise.all([
    run(`channels add ops --url ${old.url} --events agent.offline,server.gap`),
    run(`channels add quiet --url ${old.url} --no-subscribe --remind 1h`),
    run('migrate-data --to mysql://127.0.0.1/db'),
  ]);
  expect(added.stdout).toContain('subscribed to agent.offline, server.gap.');
  expect(conflict.stderr).toMatch(/--no-subscribe.* cannot be used with .*--remind/);
  expect(migration.stderr).toContain('stillhere: --to: must start with postgres://');
  expect((await run(`channels set ops --url ${fixed.url}`)).stdout).toContain(new URL(fixed.url).host);
});

// Only root can write a file for another user.
it.skipIf(process.geteuid?.() !== 0)(
  "gives what root writes in a data folder to the folder's owner",
  async () => {
    const env = await installation('sqlite');
    const server = await serve(env);
    server.child.kill('SIGTERM');
    await server.exited;
    const folder = String(env.STILLHERE_DATA_DIR);
    chownSync(folder, 1234, 1235);
    await cli(env, 'backup', `${folder}/backup.db`);
    await cli(env, 'restore', `${folder}/backup.db`);
    await cli(env, 'audit', 'rotate-key');
    for (const name of ['secret', 'stillhere.db'])
      expect(statSync(`${folder}/${name}`)).toMatchObject({ uid: 1234, gid: 1235 });
  },
);

describe.each(ENGINES)('the command line on %s', (engine) => {
  it('goes from a first start to one alert and one recovery, and stops cleanly', async () => {
    const env = await installation(engine);
    const server = await serve(env);
    await expect.poll(() => server.output.stdout).toContain('stillhere agents add');
    const folder = String(env.STILLHERE_DATA_DIR);
    for (const name of ['', ...readdirSync(folder)])
      expect(statSync(`${folder}/${name}`).mode & 0o077).toBe(0);

    const receiver = await startReceiver();
    expect((await cli(env, 'channels', 'add', 'ops', '--url', receiver.url)).stdout).toContain('whsec_');
    await cli(env, 'channels', 'add', 'quiet', '--url', receiver.url, '--no-subscribe');
    expect((await cli(env, 'channels', 'list')).stdout).toMatch(
      /ops .* agent\.offline, agent\.online.*\n.* quiet .* nothing/,
    );
    expect(await cli(env, 'channels', 'test', 'ops')).toMatchObject({ code: 0 });
    const added = await cli(
      env,
      'agents',
      'add',
      'w1',
      '--timeout',
      '0.2',
      '--grace',
      '0',
      '--label',
      'zone=b',
      '--json',
    );
    const { pingUrl } = JSON.parse(added.stdout);

    await call('GET', pingUrl);
    await expect.poll(() => receiver.events).toEqual(['agent.offline w1']);
    expect((await cli(env, 'agents', 'list')).stdout).toMatch(/w1 +offline \(confirmed\) .* zone=b/);
    expect((await cli(env, 'agents', 'show', 'w1')).stdout).toMatch(/Episode +ep_/);
    await cli(env, 'agents', 'rm', 'w1');
    await expect.poll(() => receiver.events).toEqual(['agent.offline w1', 'agent.online w1']);
    expect(JSON.parse((await cli(env, 'episodes', '--json')).stdout)).toMatchObject([
      { endReason: 'unregistered' },
    ]);
    expect(await cli(env, 'agents', 'show', 'w1')).toMatchObject({
      code: 1,
      stderr: 'stillhere: There is no agent "w1".\n',
    });

    server.child.kill('SIGTERM');
    expect(await server.exited).toMatchObject({ code: 0 });
    expect((await cli(env, 'agents', 'list')).stderr).toContain('Is the server running?');
  });

  it('keeps an acknowledged heartbeat through kill -9', async () => {
    const env = await installation(engine);
    const server = await serve(env);
    await call('GET', JSON.parse((await cli(env, 'agents', 'add', 'w1', '--json')).stdout).pingUrl);
    server.child.kill('SIGKILL');
    await server.exited;
    await serve(env);
    expect(JSON.parse((await cli(env, 'agents', 'show', 'w1', '--json')).stdout).lastSeen).toEqual(
      expect.any(String),
    );
  });

  it('verifies the audit log across a rotation, and names a bad row', async () => {
    const env = await installation(engine);
    const first = await serve(env);
    const { stdout: checkpoint } = await cli(env, 'audit', 'checkpoint');
    await cli(env, 'audit', 'rotate-key');
    first.child.kill('SIGINT');
    await first.exited;
    await serve(env);
    expect(await cli(env, 'audit', 'verify', '--checkpoint', checkpoint)).toMatchObject({
      code: 0,
      stdout: 'The audit log is intact: 3 rows.\n',
    });

    const db = await openDatabase(await engineFor(storageSettings(env).databaseUrl));
    await db.write((tx) => tx.query.deleteFrom('stillhere_audit').where('seq', '=', 2).execute());
    await db.close();
    expect(await cli(env, 'audit', 'verify')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('first bad row is 2'),
    });
  });
});
