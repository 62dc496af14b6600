import { readFileSync, writeFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { formatConfig, readConfigFile } from '../../../src/cli/config/file.js';
import { piecesOf } from '../../../src/cli/config/pieces.js';
import { ConfigFile } from '../../../src/cli/config/yaml.js';
import { MAX_CONFIG_BYTES } from '../../../src/config/limits.js';
import { configJsonSchema } from '../../../src/config/sections.js';
import { temporaryFolder } from '../../helpers/databases.js';
import { ADMIN_TOKEN } from '../../helpers/http.js';
import { cli } from '../../helpers/programs/processes.js';
import { startWorld } from '../../helpers/world.js';

const SAMPLE = readFileSync('test/fixtures/stillhere.yaml', 'utf8');
const SECRETS = { GATEWAY_TOKEN: 'hunter2-hunter2', OPS_URL: 'http://127.0.0.1:9/hunter2' };

const read = (text: string, env = {}) => new ConfigFile('f', text, env).takeContent();

function saved(content: string | Buffer) {
  const path = `${temporaryFolder()}/stillhere.yaml`;
  writeFileSync(path, content);
  return path;
}

it('ships the current schema (stillhere apply --schema > stillhere.schema.json)', () => {
  expect(JSON.parse(readFileSync('stillhere.schema.json', 'utf8'))).toEqual(configJsonSchema());
});

it('has the sample as the example in the docs', () => {
  expect(readFileSync('docs/config.md', 'utf8')).toContain(SAMPLE);
});

it("applies a file from Windows, exports it, and gives the server's faults their lines", async () => {
  const world = await startWorld('sqlite');
  const env = {
    STILLHERE_URL: world.server.url,
    STILLHERE_TOKEN: ADMIN_TOKEN,
    STILLHERE_DATA_DIR: temporaryFolder(),
  };
  const path = saved(`\uFEFF${SAMPLE.replaceAll('\n', '\r\n')}`);
  const { stdout } = await cli({ ...env, ...SECRETS }, 'apply', '-f', path);
  expect(stdout).toContain('Added 9, changed 0 and removed 0.');
  expect(stdout).toMatch(/agent worker-1: token sha_.*channel ops: signing secret whsec_/s);
  expect(stdout).not.toContain('hunter2');
  expect(await world.agent('worker-2')).toMatchObject({ timeoutSeconds: 300, labels: { pool: 'workers' } });
  expect((await world.list('/rules'))[0].actions[0].message).toBe('Look in ${HOME}/logs');

  await cli(env, 'export', '-o', path);
  writeFileSync(path, readFileSync(path, 'utf8').replace('timeout: 5m', 'timeout: 6m'));
  expect((await cli(env, 'apply', '-f', path, '--prune', '--dry-run')).stdout).toBe(
    '~ agent worker-2\n    timeout: 5m -> 6m\n\nWould add 0, change 1 and remove 0. Nothing was applied.\n',
  );

  writeFileSync(
    path,
    SAMPLE.replace('90s', 'soon')
      .replace('    minCount: 1\n    minShare: 0.5\n', '')
      .replace('0 3 * *', '0 33 * *'),
  );
  const { code, stderr } = await cli({ ...env, ...SECRETS }, 'apply', '-f', path);
  expect(code).toBe(1);
  expect(stderr.match(/yaml:\d+: \S+/g)).toEqual([
    'yaml:2: agents[0].timeout:',
    'yaml:49: silences[0].schedule.cron:',
    'yaml:21: pools[0].minCount:',
  ]);
});

it('fills in variables as text, after parsing', () => {
  expect(read('a: x ${A} $${A} $A # ${B}', { A: '"\nb: ${A}' })).toEqual({ a: 'x "\nb: ${A} ${A} $A' });
});

it('lets a thousand agents share an anchor', () => {
  expect(read(`x-a: &a {b: 1}\nagents:\n${'  - <<: *a\n'.repeat(1000)}`)).toEqual({
    agents: Array.from({ length: 1000 }, () => ({ b: 1 })),
  });
});

const BOMB = Array.from({ length: 12 }, (_value, at) => `a${at + 1}: &a${at + 1} [${`*a${at},`.repeat(9)}]`);
const NESTED = Array.from({ length: 40 }, (_value, at) => `a${at + 1}: &a${at + 1} [*a${at}]`);

it.each([
  [
    'a:\n  - ${A}\n  - ${EMPTY}',
    'f:2: a[0]: the environment variable A is not set\nf:3: a[1]: the environment variable EMPTY is empty',
  ],
  ['a: ${A:-x}', 'f:1: a: a variable must look like ${NAME}'],
  ['a: {url: ${A}}', 'f:1: inside { } or [ ], a ${NAME} must be in quotes'],
  ['a: 1\nb: 2\n"a": 3', 'f:3: a: is given twice'],
  ['a: .inf', 'f:1: a: must be a finite number'],
  ['a: &a [*a]', 'f:1: a[0]: this alias has no anchor before it'],
  ['a: 1\n---\nb: 2', 'f:2: must be one YAML document'],
  ['a:\n\t- b', 'f:2: Tabs are not allowed'],
  ['a:\u00A01\nb: 2', 'f:1: has a no-break space'],
  ['# nothing', 'f: must have sections'],
  [`a: ${'['.repeat(40)}${']'.repeat(40)}`, 'f:1: must be nested at most 32 deep'],
  [`a0: &a0 x\n${NESTED.join('\n')}`, 'f:33: must be nested at most 32 deep'],
  [`a: ${'${'.repeat(100_000)}`, 'and at least 950 more'],
  [`a0: &a0 "${'é'.repeat(1000)}"\nb: [${'*a0,'.repeat(20_000)}]`, 'the file must be at most 32 MiB'],
  [`a0: &a0 x\n${BOMB.join('\n')}`, 'filled in, the file must be at most 32 MiB'],
])('refuses bad file %#', (text, message) => {
  expect(() => read(text, { EMPTY: '' })).toThrow(message);
});

it.each([
  ['UTF-16', () => Buffer.from(`\uFEFF${SAMPLE}`, 'utf16le'), 'must be saved as UTF-8'],
  ['a code page', () => Buffer.from(SAMPLE, 'latin1'), 'must be saved as UTF-8'],
  ['too much', () => Buffer.alloc(MAX_CONFIG_BYTES + 1, '#'), 'must be at most 32 MiB'],
])('refuses %s', async (_name, bytes, message) => {
  await expect(readConfigFile(saved(bytes()), SECRETS)).rejects.toThrow(message);
});

const LONG = {
  agents: Array.from({ length: 2000 }, (_value, at) => ({
    id: `a${at}`,
    name: '- [x],\n- y',
    adapters: ['p', 'q'],
  })),
  pools: Array.from({ length: 3000 }, (_value, at) => ({ name: `p${at}` })),
};

it.each([
  ['a block list', stringify(LONG)],
  ['its own export', formatConfig(LONG)],
  ['a list that is not indented', `---\n${stringify(LONG, { indentSeq: false })}`.replaceAll('\n', '\r\n')],
  ['a flow list', `agents: ${JSON.stringify(LONG.agents)}\npools: ${JSON.stringify(LONG.pools)}`],
  ['JSON', JSON.stringify(LONG, null, 2)],
])('reads %s in pieces', (_name, text) => {
  expect([...piecesOf(text)].length).toBeGreaterThan(2);
  expect(read(text)).toEqual(LONG);
});

it('keeps anchors and lines across pieces', () => {
  const text = `x-a: &a {b: 1}\nagents:\n${'  - <<: *a\n'.repeat(8000)}`;
  const file = new ConfigFile('f', `${text}pools: []`, {});
  expect(file.takeContent()).toEqual({ agents: Array.from({ length: 8000 }, () => ({ b: 1 })), pools: [] });
  expect(['agents[7000].b: no', 'pools: no'].map((fault) => file.withLine(fault))).toEqual([
    'f:7003: agents[7000].b: no',
    'f:8003: pools: no',
  ]);
});

it.each([
  [`agents: [${'{},'.repeat(10_000_000)}]`, 'agents: must have at most 200000 entries'],
  [`agents: ${'['.repeat(30_000_000)}`, 'yaml:1: has a part that is too large to read'],
  [`a: |\n${' x\n'.repeat(10_000_000)}`, 'yaml:2: has a part that is too large to read'],
])('refuses huge file %# within a 512 MiB heap', async (text, message) => {
  const { stderr } = await cli({ NODE_OPTIONS: '--max-old-space-size=512' }, 'apply', '-f', saved(text));
  expect(stderr).toContain(message);
});

it('reads back whatever text it exports', async () => {
  const text = fc.string({
    unit: fc.constantFrom('$', '${', '}', 'A', '<<', ' ', '\n', '#', ': ', '*', '1', '.0', 'null', 'é'),
  });
  await fc.assert(
    fc.property(text, text, (name, value) => {
      const config = { agents: [{ metadata: { [name]: value } }] };
      expect(read(formatConfig(config))).toEqual(config);
      expect(read(formatConfig(config, true))).toEqual(config);
    }),
    { seed: 1, numRuns: 300 },
  );
});

async function applying(...texts: string[]) {
  const world = await startWorld('sqlite');
  const env = { STILLHERE_URL: world.server.url, STILLHERE_TOKEN: ADMIN_TOKEN };
  const paths = texts.map(saved);
  const result = await cli(env, 'apply', '--prune', ...paths.flatMap((path) => ['-f', path]));
  const stderr = paths.reduce((text, path, at) => text.replaceAll(path, `file${at + 1}`), result.stderr);
  return { world, stderr };
}

it.each([
  ['cron: */5 * * * *', 'text that starts with * must be in quotes'],
  ['cron: * * * * *', 'text that starts with * must be in quotes'],
  ['schedule: { cron: */5 * * * * }', 'text that starts with * must be in quotes'],
  ['schedule: @daily', 'text that starts with @ must be in quotes'],
  ['failure: ParsedResult: Fatal', 'text that has ": " in it must be in quotes'],
])('says that %s needs quotes', (line, reason) => {
  expect(() => read(`agents:\n  - id: a\n    ${line}\n`)).toThrow(`f:3: ${reason}`);
});

it('merges a map that is written in place, and takes a schedule as text', async () => {
  const { world } = await applying(
    'agents:\n  - { id: a, <<: &d { grace: 5 minutes }, schedule: 30 2 * * * }\n  - { id: b, <<: [*d, { name: B }] }',
  );
  expect(await world.list('/agents')).toMatchObject([
    { graceSeconds: 300, schedule: { cron: '30 2 * * *', timeZone: 'UTC' } },
    { graceSeconds: 300, name: 'B' },
  ]);
});

it('applies several files as one, and says what has no effect', async () => {
  const { world, stderr } = await applying(
    'agents: [{ id: a }]',
    'agents:\r  - { id: b, timeout: 1m, schedule: daily }',
  );
  expect(await world.list('/agents')).toMatchObject([{ id: 'a' }, { id: 'b' }]);
  expect(stderr).toBe('stillhere: file2:2: agents[0]: "b" ignores its timeout, since it has a schedule\n');
});

it('names the real cause of a fault, with its entry and its own file', async () => {
  const { stderr } = await applying(
    'agents:\n  - id: a\n  - id: b\n    name:',
    'agents:\n  - id: a\n  - id: c\n    schedule: { cron: daily, timezone: UTC }\npools:\n  - { name: web, minCount: 1, selector: { zone: [a, b] } }',
  );
  expect(stderr.trim().split('\n')).toEqual([
    'stillhere: file1:4: agents[1].name: is empty, and must be text (in "b")',
    'file2:2: agents[0]: "a" is already listed, as agents[0] of file1',
    'file2:4: agents[1].schedule.timezone: is not a field here; the fields are cron, timeZone (in "c")',
    'file2:6: pools[0].selector.zone: must be one value, and is a list (in "web")',
  ]);
});
