import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { MINUTE } from '../../src/support/time.js';
import { temporaryFolder } from '../helpers/databases.js';
import { call } from '../helpers/http.js';
import { freePort } from '../helpers/net/ports.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { start } from '../helpers/programs/processes.js';
import { startWorld } from '../helpers/world.js';

/** The manual's own settings for a client, with the test's ping URL. */
function documented(heading: string, pingUrl: string) {
  const page = readFileSync(new URL('../../docs/jobs.md', import.meta.url), 'utf8');
  const block = new RegExp(`^## ${heading}$.*?\`\`\`yaml\n(.*?)\`\`\``, 'ms').exec(page)?.[1] ?? '';
  const text = block.replace(/https:\S+/, pingUrl);
  // Checked before any client runs, since one may have a public host as its default.
  expect(text.match(/(?<=url: )\S+/g)).toEqual([expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/ping\//)]);
  return parse(text);
}

async function setUp(timeoutSeconds: number) {
  const world = await startWorld('sqlite');
  const { pingUrl } = await world.api('POST', '/agents', { id: 'a', timeoutSeconds });
  return { world, pingUrl, hook: await world.webhook(), folder: temporaryFolder() };
}

it.skipIf(lacks('borgmatic', 'borg'))("pages for borgmatic's failed backup, until one succeeds", async () => {
  const { world, pingUrl, hook, folder } = await setUp(86_400);
  const [config, repository] = [join(folder, 'config.yaml'), join(folder, 'repository')];
  const location = { source_directories: [config], repositories: [repository] };
  writeFileSync(config, JSON.stringify({ location, ...documented('borgmatic', pingUrl) }));
  const env = { HOME: folder, LC_ALL: 'C.UTF-8' };
  const backUp = () =>
    start(requireProgram('borgmatic'), ['--config', config, '--monitoring-verbosity', '1', 'create'], env)
      .exited;

  expect(await backUp()).toMatchObject({ code: 1 });
  await world.run();
  expect(hook.events).toEqual(['agent.offline a']);

  await start(requireProgram('borg'), ['init', '--encryption=none', repository], env).exited;
  expect(await backUp()).toMatchObject({ code: 0 });
  await world.run();
  expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
  expect((await world.list('/agents/a/events')).toReversed()).toMatchObject([
    { kind: 'start' },
    { kind: 'failure', output: expect.stringContaining('Error running actions for repository') },
    { kind: 'start' },
    { kind: 'success', output: expect.stringContaining('Creating archive') },
  ]);
});

it.skipIf(lacks('prometheus-alertmanager'))('pages when Alertmanager stops repeating its alert', async () => {
  const { world, pingUrl, hook, folder } = await setUp(300);
  const config = documented('Alertmanager', pingUrl);
  Object.assign(config.route.routes[0], { group_interval: '200ms', repeat_interval: '100ms' });
  config.route.receiver = 'others';
  config.receivers.push({ name: 'others' });
  writeFileSync(join(folder, 'config.yml'), JSON.stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const alertmanager = start(requireProgram('prometheus-alertmanager'), [
    `--config.file=${folder}/config.yml`,
    `--storage.path=${folder}`,
    `--web.listen-address=${address}`,
    '--cluster.listen-address=',
  ]);
  const alerts = [{ labels: { alertname: 'Watchdog' } }];
  await expect
    .poll(() => call('POST', `http://${address}/api/v2/alerts`, alerts))
    .toMatchObject({ status: 200 });

  for (let round = 0; round < 3; round++) {
    await world.run(4 * MINUTE);
    await expect
      .poll(async () => Date.parse((await world.agent('a')).lastSeen))
      .toBeGreaterThanOrEqual(world.clock.time);
  }
  expect(hook.events).toEqual([]);

  await alertmanager.end('SIGTERM');
  await world.run(7 * MINUTE);
  expect(hook.events).toEqual(['agent.offline a']);
});
