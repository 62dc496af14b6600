import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { temporaryFolder } from '../helpers/databases.js';
import { freePort } from '../helpers/net/ports.js';
import { lacks } from '../helpers/programs/installed.js';
import { CLI, installation, serve, start } from '../helpers/programs/processes.js';

const README = readFileSync('README.md', 'utf8');
const PAGES = readdirSync('docs')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

const examplesUnder = (heading: string) =>
  [
    ...README.split(`\n## ${heading}\n`)[1]
      .split('\n## ')[0]
      .matchAll(/```\w+\n(.*?)```/gs),
  ].map(([, code]) => code);

it.skipIf(lacks('curl'))("gives one alert and one recovery from the README's commands", async () => {
  const port = String(await freePort());
  const [pager, commands] = examplesUnder('A first alert').map((code) => code.replaceAll('9000', port));
  const env = await installation('sqlite');
  await serve(env);
  const receiver = start('bash', ['-c', `exec ${pager}`]);
  const shell = start('bash', ['-e', '-c', commands], {
    ...env,
    npm_config_cache: temporaryFolder(),
    npm_config_offline: 'true',
  });
  expect(await shell.exited).toMatchObject({ code: 0, stdout: expect.stringContaining('worker-1') });
  await expect
    .poll(() => receiver.output.stdout.match(/agent\.\w+/g)?.slice(0, 2))
    .toEqual(['agent.offline', 'agent.online']);
});

it("runs the README's examples of the SDK and the library", async () => {
  const cwd = temporaryFolder();
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(process.cwd(), `${cwd}/node_modules/stillhere`);
  const env = await installation('sqlite');
  const { url } = await serve(env);
  const token = JSON.parse(
    (await start(process.execPath, [CLI, 'agents', 'add', 'a', '--json'], env).exited).stdout,
  ).token;
  const source = examplesUnder('In your own code')
    .filter((code) => code.includes('import '))
    .join('\n');
  writeFileSync(`${cwd}/app.mjs`, `${source.replace('http://127.0.0.1:7477', url)}\nawait agent.close();`);
  expect(await start(process.execPath, ['app.mjs'], { AGENT_TOKEN: token }, { cwd }).exited).toMatchObject({
    code: 0,
    stdout: 'RUNNING\n',
    stderr: '',
  });
  expect((await start(process.execPath, [CLI, 'agents', 'show', 'a'], env).exited).stdout).toMatch(
    /Last seen .* ago/,
  );
});

it('lists every page in the README, and has no broken link', () => {
  const anchorsOf = (path: string) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = ['README.md', 'CONTRIBUTING.md', 'SECURITY.md', ...PAGES].flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
      .filter(([, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        return !existsSync(target) || (anchor !== '' && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page} ${link}`),
  );
  expect([broken, PAGES.filter((page) => !README.includes(`(${page})`))]).toEqual([[], []]);
});

it('documents every setting that the server reads', () => {
  const documented = readFileSync('docs/settings.md', 'utf8');
  const names = readFileSync('src/cli/settings.ts', 'utf8').match(/(?<=')(STILLHERE|AGENT)_[A-Z_]+/g) ?? [];
  expect([names.length > 15, names.filter((name) => !documented.includes(name))]).toEqual([true, []]);
});
