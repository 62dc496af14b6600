import { once } from 'node:events';
import { connect } from 'node:net';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { DAY, HOUR, SECOND } from '../../src/support/time.js';
import { ENGINES, type EngineName, failWrites } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

const KEY = 'a-key-of-22-characters';

interface Sending {
  method?: string;
  body?: unknown;
  headers?: Record<string, string>;
  fields?: object;
}

async function setUp(engine: EngineName = 'sqlite') {
  const world = await startWorld(engine);
  const { id: enrolmentKeyId } = await world.api('POST', '/enrolment-keys', { name: 'scripts', key: KEY });
  let count = 0;

  /** Sends one ping for a new agent, whose token stands for `T` and whose id for `I`, and says what became of it. */
  async function send(path: string, { method = 'GET', body, headers = {}, fields = {} }: Sending = {}) {
    const [id, token] = [`agent-${++count}`, crypto.randomUUID()];
    await world.api('POST', '/agents', { id, token, enrolmentKeyId, ...fields });
    const url = path.replace(/\bT\b/, token).replace(/\bI\b/, id).replace(/\bK\b/, KEY);
    const answer = await world.request(method, url, body, headers);
    const [agent, [event]] = [await world.agent(id), await world.list(`/agents/${id}/events`)];
    const meaning = event?.kind ?? (agent.lastSeen ? 'success' : 'nothing');
    return { ...answer, agent, event, meaning, ignored: answer.headers['stillhere-ignored'] };
  }
  return { world, send };
}

it.each([
  [
    'failure',
    [
      '/ping/T//fail',
      '//ping/T/fail/',
      '/ping/T/FAIL',
      '/ping/T/failed',
      '/ping/T%0D/fail%0D',
      '/T//1',
      '/ping/T/False',
    ],
  ],
  [
    'failure',
    [
      '/ping/K/I//fail',
      '/K/I/fail',
      '/ping/K//fail?id=I',
      '/ping/K/I?create=1/fail',
      '/ping/K/I?create=1/7?create=1',
      '/ping/T?rid=1/fail',
      '/ping/T/fail&rid=1',
      '/ping/K?create=1&id=I/FAIL',
      '/ping/T%2Ffail',
      '/ping/T/fail.',
      `/ping/T?rid=${crypto.randomUUID()}/4`,
      '/api/push/T?status=up&msg=OK&ping=/1',
      '/api/push/T?status=down&msg=see+/?status=up',
    ],
  ],
  [
    'failure',
    [
      '/api/push/T/?status=down',
      '/api/push/T?status=UP',
      '/api/push/T?status=up&msg=OK&ping=?status=down&msg=fail',
      '/api/push/T?msg=a&amp;status=down',
      '/api/push/T?status=down&msg=100%',
    ],
  ],
  [
    'success',
    [
      '/ping/T/',
      '/ping/T//',
      '/ping/T%20',
      '/ping/T/00',
      '/ping/T/success',
      '/ping/K/I/',
      '/K/I',
      '/ping/T?rid=',
      '/ping/T?rid=2027/01/04',
      '/ping/T?rid=backup/run',
      '/api/push/T?status=up&msg=OK&ping=',
    ],
  ],
  ['start', ['/ping/T//start', '/ping/T/start?rid=4242', '/ping/K/I/Start/']],
])('takes these as a %s, with nothing ignored: %j', async (meaning, paths) => {
  const { send } = await setUp();
  for (const path of paths)
    expect([path, await send(path)]).toMatchObject([path, { status: 200, meaning, ignored: undefined }]);
});

it.each([
  ['/ping/T?status=ok', 'success', /^the parameter "status", which must be one of STARTING/],
  ['/ping/T/fail?status=failed', 'failure', /"status"/],
  ['/ping/T?label=nightly', 'success', /^the parameter "label"$/],
  [
    '/ping/K/I?label=nightly&create=maybe',
    'success',
    /"create", which must be 1 or 0; .*"label", which must look like/,
  ],
  ['/ping/K/I?label=a=1&label=a=2&create=1', 'success', /not valid/],
  ['/ping/T/fail?id=7', 'failure', /"id"/],
  ['/ping/K/I?id=7', 'success', /"id"/],
  ['/ping/T?path=/var/log&net=10.0.0.0/8', 'success', /"path"; .*"net"/],
  ['/ping/T?host=db/fail', 'failure', /"host"/],
  ['/ping/T/%ERRORLEVEL%', 'success', /in the path/],
  ['/ping/K/I/nightly/fail', 'failure', /^"nightly" in the path$/],
  ['/ping/T/1&x=1', 'failure', /^"x=1" in the path$/],
  ['/ping/T/fail/0', 'failure', /^"0" in the path$/],
  ['/ping/T?a&b&c&d&e&f&g', 'success', /"e"; 2 more$/],
  [
    '/ping/T/sha_a-token-that-was-pasted-twice?%0A=1&%E2%82%AC',
    'success',
    /^a part in the path; the parameter with a long or odd name$/,
  ],
])('counts %s as a %s, and names what it ignored', async (path, meaning, named) => {
  const { send } = await setUp();
  const sent = await send(path);
  expect(sent).toMatchObject({ status: 200, meaning, ignored: expect.stringMatching(named) });
  expect(sent.agent.ignored.map(({ what }) => what).join('; ')).toBe(sent.ignored);
});

it('writes what a script always gets wrong once an hour, and stops showing it a day after it is put right', async () => {
  const { world } = await setUp();
  const token = await world.liveAgent('a', { timeoutSeconds: (2 * DAY) / SECOND });
  await world.ping(`${token}?status=ok`);
  const allowWrites = await failWrites(world.db, 'update', 'agent_details');
  expect((await world.ping(`${token}?status=ok`)).status).toBe(200);
  await allowWrites();
  await world.pass(HOUR);
  await world.ping(`${token}?status=ok`);
  expect((await world.agent('a')).ignored).toMatchObject([{ at: new Date(world.clock.time).toISOString() }]);
  await world.pass(DAY + SECOND);
  await world.ping(token);
  expect((await world.agent('a')).ignored).toEqual([]);
});

it('refuses only an enrolment that cannot be made as it asks', async () => {
  const { world } = await setUp();
  const statusOf = async (rest: string) => (await world.ping(`${KEY}/${rest}`)).status;
  expect(await statusOf('a?create=1&label=nightly')).toBe(201);
  for (const rest of [
    'b?create=1&label=a=1&label=a=2',
    'team/backup?create=1',
    `${'x'.repeat(201)}?create=1`,
    'a%00b',
  ])
    expect([rest, await statusOf(rest)]).toEqual([rest, 400]);
  expect(await world.list('/agents')).toMatchObject([{ id: 'a' }]);
});

it('gives a ping whose slash a proxy decoded to the agent that has the slash', async () => {
  const { world } = await setUp();
  for (const id of ['team', 'team%2Fbackup']) await world.ping(`${KEY}/${id}?create=1`);
  await world.ping(`${KEY}/team/backup/fail`);
  expect(await world.list('/episodes')).toMatchObject([{ agentId: 'team/backup' }]);
});

it("takes any method, but not a browser's preflight", async () => {
  const { send } = await setUp();
  for (const method of ['PATCH', 'OPTIONS', 'PROPFIND'])
    expect(await send('/ping/T', { method })).toMatchObject({ status: 200, meaning: 'success' });
  const headers = {
    'access-control-request-method': 'POST',
    'access-control-request-headers': 'content-type',
  };
  expect(await send('/ping/T', { method: 'OPTIONS', headers })).toMatchObject({
    status: 204,
    meaning: 'nothing',
    headers: { 'access-control-allow-origin': '*', 'access-control-allow-headers': 'content-type' },
  });
  expect(await send('/ping/T', { fields: { postOnly: true } })).toMatchObject({
    meaning: 'nothing',
    ignored: expect.stringContaining('only POST'),
  });
});

it('stores every ping with a valid token, whatever follows it', async () => {
  const { world } = await setUp();
  const token = await world.liveAgent('a');
  const piece = fc.constantFrom(
    '/',
    '?',
    '&',
    '=',
    '%',
    '%00',
    '%ff',
    '%0A',
    '+',
    '.',
    'x',
    '1',
    'fail',
    'rid=',
    'id=',
    'status=',
    'label=',
    'msg=',
  );
  for (const pieces of await fc.sample(fc.array(piece, { maxLength: 12 }), { seed: 1, numRuns: 300 })) {
    for (const path of [`/ping/${token}/`, `/api/push/${token}?`].map((start) => start + pieces.join('')))
      expect([path, (await world.request('GET', path, undefined, {})).status]).toEqual([path, 200]);
  }
});

describe.each(ENGINES)('on %s', (engine) => {
  it.each([
    ['1603', 1603],
    ['3221225477', 3_221_225_477],
    ['-1073741819', -1_073_741_819],
    ['0xC0000005', 3_221_225_477],
    ['9'.repeat(30), null],
  ])('takes the exit code %s', async (code, exitCode) => {
    const { send } = await setUp(engine);
    expect((await send(`/ping/T/${code}`)).event).toMatchObject({ kind: 'failure', exitCode });
  });
});

const TEXT = 'Größe: 5 €\r\n';
const UTF_16 = Buffer.from(`\uFEFF${TEXT}`, 'utf16le');

it.each([
  ['UTF-16 with a BOM', UTF_16, {}],
  [
    'big-endian UTF-16 that claims to be UTF-8',
    Buffer.from(UTF_16).swap16(),
    { 'content-type': 'text/plain; charset=utf-8' },
  ],
  ['UTF-8 with a BOM', `\uFEFF${TEXT}`, {}],
  [
    'a declared charset',
    Buffer.from('Gr\xF6\xDFe: 5 \x80\r\n', 'latin1'),
    { 'content-type': 'text/plain; charset="Windows-1252"' },
  ],
  ['an unknown charset', TEXT, { 'content-type': 'text/plain; charset=klingon' }],
  ['a charset that browsers have dropped', TEXT, { 'content-type': 'text/plain; charset=iso-2022-kr' }],
  ['a type that is none', TEXT, { 'content-type': ';' }],
  ["curl's default type", TEXT, { 'content-type': 'application/x-www-form-urlencoded' }],
  ['gzip', gzipSync(UTF_16), { 'content-encoding': 'GZIP' }],
  ['Brotli', brotliCompressSync(TEXT), { 'content-encoding': 'br' }],
])('reads output in %s', async (_name, body, headers) => {
  const { send } = await setUp();
  expect((await send('/ping/T/1', { method: 'POST', body, headers })).event).toMatchObject({
    kind: 'failure',
    output: TEXT,
  });
});

it('keeps the end of a long log, in whole characters', async () => {
  const { send } = await setUp();
  const { event } = await send('/ping/T/1', {
    method: 'POST',
    body: Buffer.from(`\uFEFF${'€'.repeat(3_000_000)}ab`, 'utf16le'),
  });
  expect(event).toMatchObject({ kind: 'failure', output: `${'€'.repeat(3332)}ab` });
});

it('keeps a failure whose body cannot be unpacked, or is unpacked only in part', async () => {
  const { send } = await setUp();
  const post = (body: unknown) =>
    send('/ping/T/1', { method: 'POST', body, headers: { 'content-encoding': 'gzip' } });
  expect(await post('plain'.repeat(100_000))).toMatchObject({
    meaning: 'failure',
    ignored: expect.stringContaining('not packed'),
  });
  const mebibyte = gzipSync(Buffer.alloc(2 ** 20, 'x'));
  const bomb = Buffer.alloc(300 * mebibyte.length, mebibyte);
  expect(await post(bomb)).toMatchObject({ meaning: 'failure', ignored: 'the body after its first 256 MiB' });
});

it.each([
  ['before its answer', 9],
  ['half way through its body', 5000],
])('keeps a failure whose sender hangs up %s', async (_name, length) => {
  const { world } = await setUp();
  const token = await world.liveAgent('a');
  const socket = connect(Number(new URL(world.server.url).port), '127.0.0.1').resume();
  socket.end(`POST /ping/${token}/fail HTTP/1.1\r\nHost: a\r\nContent-Length: ${length}\r\n\r\ndisk full`);
  await once(socket, 'close');
  await expect
    .poll(() => world.list('/agents/a/events'))
    .toMatchObject([{ kind: 'failure', output: 'disk full' }]);
});

it.each([
  ['/api/push/T?status=down&msg=Größe: 5 €', '', { detail: 'Größe: 5 €' }],
  ['http://a/ping/T/fail?é', '<meta charset="hz-gb-2312">', { output: '<meta charset="hz-gb-2312">' }],
  ['/ping/T/fail\r', 'x'.repeat(500_000), { output: 'x'.repeat(10_000) }],
])('takes the URL %j as it was typed, with nothing encoded', async (path, body, event) => {
  const { world } = await setUp();
  const token = await world.liveAgent('a');
  const socket = connect(Number(new URL(world.server.url).port), '127.0.0.1');
  socket.write(
    `POST ${path.replace('T', token)} HTTP/1.1\r\nHost: a\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
  );
  expect((await socket.toArray()).join('')).toMatch(/^HTTP\/1.1 200 /);
  expect(await world.list('/agents/a/events')).toMatchObject([{ kind: 'failure', ...event }]);
});

it('names the limit of a URL', async () => {
  const { world } = await setUp();
  expect((await world.ping(`a?${'x'.repeat(70_000)}`)).json).toMatchObject({
    status: 431,
    detail: expect.stringContaining('65536'),
  });
});

describe('keywords', () => {
  const keywords = {
    failure: ['ParsedResult: Fatal', 'ERROR'],
    success: 'ParsedResult: Success',
    start: 'Starting',
  };
  const report = (result: string) =>
    `Duplicati Backup report\n\nParsedResult: ${result}\n${'Log: a line\n'.repeat(20_000)}`;

  it.each([
    ['', report('Fatal'), 'failure'],
    ['', report('Success'), 'success'],
    ['', `${report('Success')}ERROR${report('Success')}`, 'failure'],
    ['', 'Starting', 'start'],
    ['', 'parsedresult: success', 'log'],
    ['', undefined, 'log'],
    ['/start', undefined, 'start'],
    ['/log', 'ERROR', 'failure'],
    ['/0', 'ERROR', 'failure'],
    ['/fail', report('Success'), 'failure'],
  ])('decide what a ping to "%s" means (%#)', async (suffix, body, meaning) => {
    const { send } = await setUp();
    const sent = await send(`/ping/T${suffix}`, { method: 'POST', body, fields: { keywords } });
    expect([sent.meaning, sent.agent.lastSeen !== null]).toEqual([meaning, meaning === 'success']);
  });

  it.each(['gzip', 'zstd'])('let no ping succeed whose body cannot be read as %s', async (encoding) => {
    const sending = { method: 'POST', body: 'OK', headers: { 'content-encoding': encoding } };
    const sent = await (await setUp()).send('/ping/T', {
      ...sending,
      fields: { keywords: { failure: 'ERROR' } },
    });
    expect(sent).toMatchObject({ meaning: 'log', ignored: expect.stringContaining('Content-Encoding') });
  });

  it('are found in a form, as Duplicati sends it', async () => {
    const { send } = await setUp();
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    const body = `message=${encodeURIComponent(report('Fatal'))}`;
    const typed = await send('/ping/T', {
      method: 'POST',
      body: 'message=ParsedResult%3A+Fatal\n',
      headers,
      fields: { keywords },
    });
    expect(typed.meaning).toBe('failure');
    const { agent, event } = await send('/ping/T', { method: 'POST', body, headers, fields: { keywords } });
    expect(agent.episode).toMatchObject({
      reason: 'failure',
      detail: 'Its output has "ParsedResult: Fatal".',
    });
    expect(event.output).toMatch(/(Log: a line\n){500}$/);
  });

  it.each([
    [{ failure: 'ERROR' }, 'success'],
    [{ success: 'OK', otherwise: 'failure' }, 'failure'],
  ])('%j make a ping that has none a %s', async (given, meaning) => {
    const { send } = await setUp();
    expect(await send('/ping/T', { fields: { keywords: given } })).toMatchObject({ meaning });
  });

  it.each(ENGINES)('hold at once for a token that another replica has cached, on %s', async (engine) => {
    const { world } = await setUp(engine);
    const token = await world.liveAgent('a');
    await (await world.addReplica()).api('PATCH', '/agents/a', {
      keywords: { success: 'OK', otherwise: 'failure' },
    });
    await world.ping(token);
    expect((await world.agent('a')).episode).toMatchObject({ reason: 'failure' });
  });
});
