import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { serverSettings, storageSettings } from '../../src/cli/settings.js';
import { temporaryFolder } from '../helpers/databases.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { start } from '../helpers/programs/processes.js';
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

it.skipIf(lacks('nginx'))("has a proxy for Compose's replicas that nginx accepts", () => {
  const folder = temporaryFolder();
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
    .map((kind) => `${kind}_temp_path ${folder};`)
    .join('');
  const site = read('nginx.conf')
    .replaceAll(/replica-[ab]/g, '127.0.0.1')
    .replace('listen 8080', `listen unix:${folder}/socket`);
  writeFileSync(
    `${folder}/nginx.conf`,
    `pid ${folder}/pid; events {} http { access_log off; ${paths} ${site} }`,
  );
  expect(verdictOf('nginx', '-t', '-e', 'stderr', '-c', `${folder}/nginx.conf`)).toBe('accepted');
});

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
