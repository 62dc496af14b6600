import { mkdirSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { diagnose } from '../../src/cli/doctor.js';
import { serverSettings } from '../../src/cli/settings.js';
import { countBrokenChannels } from '../../src/delivery/channel-health.js';
import { findUncovered } from '../../src/reports/coverage.js';
import { ENGINES } from '../helpers/databases.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { freePort } from '../helpers/net/ports.js';
import { cli, installation, serve } from '../helpers/programs/processes.js';
import { startReceiver } from '../helpers/receiver.js';
import { SECRET, startWorld, World } from '../helpers/world.js';

it('passes a sound installation, and names each thing that would cost a page', async () => {
  const env = await installation('sqlite', { STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN });
  const problems = async (more = {}) =>
    (await diagnose({ ...env, ...more }))
      .filter(({ ok }) => !ok)
      .map(({ check, detail }) => `${check}: ${detail}`);
  expect(await problems()).toEqual([expect.stringMatching(/^Database: There is no database/)]);

  const server = await serve(env);
  const post = async (path: string, body: object) =>
    (await call('POST', server.url + P + path, body, bearer(ADMIN_TOKEN))).json;
  const channel = await post('/channels', {
    name: 'ops',
    type: 'webhook',
    config: { url: (await startReceiver()).url },
  });
  await post('/subscriptions', { channelId: channel.id, selector: { zone: 'b' } });
  await post('/agents', { id: 'heard', labels: { zone: 'b' } });
  expect(await cli(env, 'doctor')).toMatchObject({ code: 0, stdout: expect.stringMatching(/Coverage +ok/) });

  await post('/agents', { id: 'unheard' });
  expect(await cli(env, 'doctor')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('would reach nobody for unheard\n'),
  });
  expect(await problems({ STILLHERE_PORT: 'x' })).toEqual([
    expect.stringMatching(/^Settings: STILLHERE_PORT/),
  ]);
  const wrong = {
    STILLHERE_SECRET: 'not-the-right-secret',
    STILLHERE_PUBLIC_URL: `http://127.0.0.1:${await freePort()}`,
  };
  server.child.kill('SIGTERM');
  await server.exited;
  expect((await problems(wrong)).map((problem) => problem.split(':')[0])).toEqual([
    'Secret',
    'Server',
    'Public URL',
    'Channel default/ops',
    'Coverage of default',
  ]);
});

describe.each(ENGINES)('inspecting on %s', (engine) => {
  it('lets a pool stand in only once it is full, and only for silence', async () => {
    const world = await startWorld(engine);
    await world.webhook('ops', { selector: { team: 'ops' } });
    await world.api('POST', '/pools', { name: 'p', selector: {}, labels: { team: 'ops' }, minCount: 1 });
    await world.api('POST', '/rules', { name: 'r', trigger: 'job.failed', actions: [{ type: 'notify' }] });
    await world.api('POST', '/agents', { id: 'job', schedule: { cron: '0 2 * * *' } });
    await world.api('POST', '/agents', { id: 'owed', firstContactSeconds: 600 });
    const { token } = await world.api('POST', '/agents', { id: 'worker' });
    const unheard = async () => (await findUncovered(world.db)).get('default')?.names.toSorted();
    expect(await unheard()).toEqual(['job', 'owed', 'worker']);
    await world.ping(token);
    await world.run();
    expect(await unheard()).toEqual(['job', 'owed']);
    const [job, worker] = await Promise.all(
      ['job', 'worker'].map((id) => world.api('GET', `/agents/${id}/explanation`)),
    );
    expect(worker.reasons.join()).toContain('pool p');
    expect(job.reasons.join()).not.toContain('pool p');
    expect(job.rules).toMatchObject([{ name: 'r' }]);
  });

  it("counts a pool as heard if its members' subscribers would get its page", async () => {
    const world = await startWorld(engine);
    await world.webhook('pay', { selector: { team: 'pay' } });
    for (const [name, team] of [
      ['billing', 'pay'],
      ['email', 'web'],
    ]) {
      await world.api('POST', '/pools', { name, selector: { pool: name }, minCount: 1 });
      await world.liveAgent(name, { labels: { pool: name, team } });
    }
    await world.run();
    expect((await findUncovered(world.db)).get('default')?.names).toEqual(['pool:email']);
  });

  it('refuses an empty database, and leaves it empty', async () => {
    const env = await installation(engine, { STILLHERE_SECRET: SECRET });
    mkdirSync(String(env.STILLHERE_DATA_DIR), { recursive: true });
    writeFileSync(`${env.STILLHERE_DATA_DIR}/stillhere.db`, '');
    const refusal = expect.stringContaining('holds no Stillhere data');
    expect((await diagnose(env)).at(-1)).toEqual({ check: 'Database', ok: false, detail: refusal });
    expect(await cli(env, 'audit', 'verify')).toMatchObject({ code: 1, stderr: refusal });
  });
});

it("does not take a rule's hook for a channel", async () => {
  const env = await installation('sqlite', { STILLHERE_SECRET: SECRET });
  mkdirSync(String(env.STILLHERE_DATA_DIR), { recursive: true });
  const world = await new World(`sqlite:${env.STILLHERE_DATA_DIR}/stillhere.db`, {
    ...serverSettings({}),
    port: 0,
  }).start();
  const actions = [{ type: 'webhook', url: (await startReceiver()).url }];
  await world.api('POST', '/rules', { name: 'r', trigger: 'worker.offline', actions });
  await world.db.query.updateTable('stillhere_channels').set({ brokenAt: 1 }).execute();
  expect(await countBrokenChannels(world.db)).toBe(0);
  expect((await diagnose(env)).filter(({ check }) => check.startsWith('Channel'))).toMatchObject([
    { check: 'Channels', ok: false },
  ]);
});
