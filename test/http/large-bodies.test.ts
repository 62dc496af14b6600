import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { MAX_CONFIG_BYTES } from '../../src/config/limits.js';
import { Turns } from '../../src/http/turns.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { installation, serve } from '../helpers/programs/processes.js';
import { startWorld } from '../helpers/world.js';

const list = (count: number, item: (at: number) => string) =>
  Array.from({ length: count }, (_value, at) => item(at)).join();
const zeros = (count: number) => `[${'0,'.repeat(count - 1)}0]`;

async function serveWithHeap(mebibytes: number) {
  const NODE_OPTIONS = `--max-old-space-size=${mebibytes}`;
  const { url } = await serve(
    await installation('sqlite', { STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN, NODE_OPTIONS }),
  );
  return (file: unknown) => call('POST', `${url}${P}/config`, file, bearer(ADMIN_TOKEN));
}

it('refuses configs that would fill a 512 MiB heap', async () => {
  const apply = await serveWithHeap(512);
  const crowded = /^body: has too many small values/;
  const cases: [string, RegExp][] = [
    [`{"agents":[${'{},'.repeat(10_000_000)}{}]}`, crowded],
    [`{"agents":[${'{"34":0},'.repeat(1_000_000)}{}]}`, crowded],
    [`{${list(1_500_000, (at) => `"k${at}":0`)}}`, crowded],
    [
      `{"agents":${'['.repeat(15_000_000)}${']'.repeat(15_000_000)}}`,
      /^body: must be nested at most 64 deep/,
    ],
    [`{"rules":[{"actions":${zeros(3_000_000)}}]}`, /^rules\[0\]: must be at most 1048576 bytes/],
    [`{"rules":[{"actions":${zeros(20_000)}}]}`, /^rules\[0\]: must have at most 20000 values/],
    [`{"agents":[${list(40_000, () => `{"adapters":${zeros(100)}}`)}]}`, /\nand at least 950 more$/],
  ];
  for (const [file, detail] of cases) expect((await apply(file)).json.detail).toMatch(detail);
});

it('applies a tenth of the largest config in a small heap', async () => {
  const apply = await serveWithHeap(80);
  const agents = Array.from({ length: 20_000 }, (_value, at) => ({
    id: `worker-${at}`,
    name: `Worker ${at}`,
    type: 'work',
    timeout: '90s',
    grace: '2m',
    labels: { zone: `eu-west-${at % 9}`, pool: `p${at % 100}`, team: 'pay' },
    capabilities: ['gpu'],
  }));
  const { changes } = (await apply({ agents })).json;
  expect([changes.length, changes.at(-1)]).toMatchObject([20_000, { name: 'worker-19999', token: /^sha_/ }]);
});

it('counts the values of any body, and nothing inside its text', async () => {
  const world = await startWorld('sqlite');
  const detailOf = async (path: string, body: string | Buffer) =>
    (await world.request('POST', path, body)).json.detail;
  expect(await detailOf('/api/v1/session', zeros(20_000))).toBe('body: must have at most 20000 values');
  expect(await detailOf(`${P}/rules`, zeros(19_999))).toMatch(/expected object/);
  expect(await detailOf(`${P}/config`, Buffer.from('{"é":1}', 'latin1'))).toBe('body: must be UTF-8');
  expect(await detailOf(`${P}/config`, '{"agents":')).toBe('body: is not valid JSON');
  expect(await detailOf(`${P}/config`, Buffer.alloc(MAX_CONFIG_BYTES, ' '))).toBe('body: is not valid JSON');
  for (const [id, inner] of Object.entries({ full: JSON.parse(zeros(8188)), text: '\\"[{,'.repeat(2000) }))
    expect(await world.api('POST', '/agents', { id, metadata: { a: inner } })).toMatchObject({ id });
});

it('lets a client finish sending a body that is too large, so that it reads the refusal', async () => {
  const { server } = await startWorld('sqlite');
  const headers = { ...bearer(ADMIN_TOKEN), 'content-type': 'application/json' };
  const sending = request(`${server.url}${P}/config`, { method: 'POST', headers, agent: false });
  sending.end(Buffer.alloc(MAX_CONFIG_BYTES + 1, ' '));
  const read = once(sending, 'response').then(([reply]) => text(reply));
  const [problem] = await Promise.all([read, once(sending, 'close')]);
  expect(problem).toContain('body: must be at most 32 MiB');
});

it('gives large requests one turn each, and refuses to keep too many bytes waiting', async () => {
  const turns = new Turns(10);
  const steps: string[] = [];
  const take = (name: string, bytes: number) =>
    turns.take(bytes, async () => {
      steps.push(`${name} starts`);
      await Promise.resolve();
      steps.push(`${name} ends`);
      if (name === 'a') throw new Error('a failed');
    });
  expect(await Promise.allSettled([take('a', 5), take('b', 5), take('c', 1)])).toMatchObject([
    { reason: { message: 'a failed' } },
    { status: 'fulfilled' },
    { reason: { kind: 'too_many' } },
  ]);
  await take('d', 10);
  expect(steps).toEqual(['a starts', 'a ends', 'b starts', 'b ends', 'd starts', 'd ends']);
});
