import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { parse, parseAllDocuments } from 'yaml';
import { serverSettings, storageSettings } from '../../src/cli/settings.js';
import { emptyDatabase, temporaryFolder } from '../helpers/databases.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { freePort } from '../helpers/net/ports.js';
import { launch } from '../helpers/programs/child.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { serve, start } from '../helpers/programs/processes.js';
import { shippedNginx } from '../helpers/programs/shipped-nginx.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

const read = (name: string) => readFileSync(`deploy/${name}`, 'utf8');

function verdictOf(program: Parameters<typeof requireProgram>[0], ...args: string[]) {
  const { status, stderr } = spawnSync(requireProgram(program), args, { encoding: 'utf8' });
  return status === 0 ? 'accepted' : stderr;
}

it.skipIf(lacks('systemd-analyze'))('has units that systemd accepts', () => {
  const units = ['deploy/stillhere.service', 'deploy/stillhere.socket'];
  expect(verdictOf('systemd-analyze', 'verify', '--recursive-errors=no', ...units)).toBe('accepted');
});

/** The shipped proxy, in front of a server and perhaps another address. */
async function behindNginx(other?: string) {
  const [world, port] = await Promise.all([startWorld('sqlite'), freePort()]);
  const nginx = launch(
    requireProgram('nginx'),
    shippedNginx(temporaryFolder(), port, [other ?? world.server.url, world.server.url]),
  );
  // Killing it would leave its workers behind.
  onTestFinished(() => nginx.end('SIGTERM').then(() => {}));
  const url = `http://127.0.0.1:${port}`;
  await expect.poll(() => call('GET', `${url}/readyz`)).toMatchObject({ status: 200 });
  return { world, nginx, url, port };
}

it.skipIf(lacks('nginx'))(
  'has a proxy that passes on a ping whose URL has a raw space or a stray %',
  async () => {
    const { world, port } = await behindNginx();
    const { token } = await world.api('POST', '/agents', { id: 'a', keywords: { failure: ['Fatal'] } });
    const statusOf = async (line: string, body = '') => {
      const socket = connect(port, '127.0.0.1');
      socket.write(`${line} HTTP/1.1\r\nHost: x\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
      return (await text(socket)).split(' ')[1];
    };
    expect([
      await statusOf(`GET /api/push/${token}?status=down&msg=disk full`),
      await statusOf(`POST /ping/${token}/3/100%`, 'log'),
      await statusOf(`POST /ping/${token}?label=my backup`, 'Fatal'),
      await statusOf('GET /api/v1/projects/100%'),
      await statusOf(`OPTIONS /ping/${token}/100%`),
      await statusOf(`GET /ping/${token}\r/fail`),
    ]).toEqual(['200', '200', '200', '400', '400', '400']);
    expect((await world.list('/agents/a/events')).toReversed()).toMatchObject([
      { kind: 'failure', output: 'disk full' },
      { kind: 'failure', exitCode: 3 },
      { kind: 'log', output: expect.stringContaining('nginx dropped') },
    ]);
  },
);

it.skipIf(lacks('nginx'))('has a proxy that loses no ping while one replica answers 503', async () => {
  const unready = await startReceiver();
  unready.respond = answering(503);
  const { world, nginx, url } = await behindNginx(unready.url);
  const { token } = await world.api('POST', '/agents', { id: 'a', token: crypto.randomUUID() });

  // This is more than one worker takes by default.
  const sockets = Array.from({ length: 600 }, () => new WebSocket(`${url}/ws`, { headers: bearer(token) }));
  await Promise.all(sockets.map((socket) => once(socket, 'message')));
  const paths = [
    `/ping/${token}//1`,
    `/${token}/1`,
    `/api/push/${token}?status=down&msg=${'x'.repeat(20_000)}`,
  ];
  for (const path of [...paths, ...paths])
    expect((await call('POST', url + path, { log: 'x'.repeat(3_000_000) })).status).toBe(200);
  expect(await world.list('/agents/a/events')).toHaveLength(6);
  expect(unready.requests.length).toBeGreaterThan(0);
  expect(nginx.output.stderr).not.toContain(token);
  for (const socket of sockets) socket.terminate();
});

it.skipIf(lacks('initdb'))(
  'gives a Kubernetes replica all that it needs, with no disk and no home',
  async () => {
    const [{ spec }] = parseAllDocuments(read('kubernetes.yaml')).map((document) => document.toJS());
    const [container] = spec.template.spec.containers;
    const secrets = temporaryFolder();
    const values = {
      secret: 'x'.repeat(32),
      'admin-token': ADMIN_TOKEN,
      'database-url': await emptyDatabase('postgres'),
    };
    for (const [name, value] of Object.entries(values)) writeFileSync(`${secrets}/${name}`, value);
    const env = Object.fromEntries(
      container.env.map(({ name, value }) => [name, value.replace('/secrets', secrets)]),
    );
    const server = await serve({ ...env, HOME: '/proc', STILLHERE_PORT: '0' });
    for (const probe of ['startupProbe', 'livenessProbe', 'readinessProbe'])
      expect((await call('GET', server.url + container[probe].httpGet.path)).status).toBe(200);
    const { json } = await call('POST', `${server.url}${P}/agents`, { id: 'a' }, bearer(ADMIN_TOKEN));
    expect([json.pingUrl, server.output.stderr]).toEqual([
      expect.stringContaining(env.STILLHERE_PUBLIC_URL),
      '',
    ]);
  },
);

it('has a health check in the image that asks STILLHERE_PORT', async () => {
  const [, command = ''] = /^HEALTHCHECK .* CMD (.*)$/m.exec(readFileSync('Dockerfile', 'utf8')) ?? [];
  const [, ...args] = JSON.parse(command);
  const check = async (url: string) =>
    (await start(process.execPath, args, { STILLHERE_PORT: new URL(url).port }).exited).code;
  const unready = await startReceiver();
  unready.respond = answering(503);
  expect([await check((await startWorld('sqlite')).server.url), await check(unready.url)]).toEqual([0, 1]);
});

it("gives Compose's two replicas settings that the server accepts", () => {
  const { services } = parse(
    read('compose.yaml')
      .replaceAll(/\$\{\w+:-(.*?)\}/g, '$1')
      .replaceAll(/\$\{.*?\}/g, 'x'.repeat(32)),
  );
  expect(services['replica-a']).toEqual(services['replica-b']);
  const { environment } = services['replica-a'];
  expect([
    serverSettings(environment).trustedProxies.length,
    storageSettings(environment).databaseUrl,
  ]).toEqual([2, expect.stringContaining('@postgres/')]);
});

it.skipIf(lacks('promtool'))('has a Grafana dashboard whose queries parse and use real metrics', async () => {
  const queries: string[] = JSON.parse(read('grafana-dashboard.json')).panels.flatMap((panel) =>
    panel.targets.map((target) => target.expr),
  );
  const file = `${temporaryFolder()}/rules.yml`;
  writeFileSync(
    file,
    JSON.stringify({
      groups: [{ name: 'panels', rules: queries.map((expr, at) => ({ record: `panel${at}`, expr })) }],
    }),
  );
  expect(verdictOf('promtool', 'check', 'rules', file)).toBe('accepted');
  const metrics = (await (await startWorld('sqlite')).request('GET', '/metrics')).text;
  for (const [name] of queries.join().matchAll(/stillhere_\w+/g)) expect(metrics).toContain(name);
});
