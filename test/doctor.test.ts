import { expect, it } from 'vitest';
import { diagnose } from '../src/cli/doctor.js';
import { ADMIN_TOKEN, bearer, call, P } from './support/http.js';
import { freePort } from './support/ports.js';
import { cli, installation, serve } from './support/processes.js';
import { startReceiver } from './support/receiver.js';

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
