import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { sql } from 'kysely';
import { expect, it, onTestFinished } from 'vitest';
import { engineFor, openDatabase } from '../../src/db/open.js';
import { Listener } from '../../src/http/listener.js';
import { codeOf } from '../../src/support/errors.js';
import { SECOND } from '../../src/support/time.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { lastingPort } from '../helpers/net/lasting-port.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { CLI, installation, start } from '../helpers/programs/processes.js';
import { startSocketOwner } from '../helpers/programs/socket-owner.js';
import { VirtualClock } from '../helpers/virtual-clock.js';
import { SECRET, startWorld } from '../helpers/world.js';

const KEY = 'the-enrolment-key';
const UPGRADE = [
  'Connection: Upgrade',
  'Upgrade: websocket',
  'Sec-WebSocket-Version: 13',
  'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==',
  `Authorization: Bearer ${KEY}`,
];

const install = () => installation('sqlite', { STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN });
const api = async (url: string, method: string, path: string, body?: unknown) =>
  (await call(method, url + P + path, body, bearer(ADMIN_TOKEN))).json;
const addKey = (url: string) => api(url, 'POST', '/enrolment-keys', { name: 'fleet', key: KEY });
const head = (line: string, ...headers: string[]) =>
  `${[`${line} HTTP/1.1`, 'Host: here', ...headers].join('\r\n')}\r\n\r\n`;

/** Enrols an agent with a ping that is never repeated, and gives the status or the error. */
function pingOnce(url: string, id: string, agent: Agent | false, body?: string) {
  return new Promise<number | string | undefined>((resolve) => {
    request(`${url}/ping/${KEY}/${id}?create=1`, { method: 'POST', agent }, (reply) =>
      reply.resume().on('end', () => resolve(reply.statusCode)),
    )
      .on('error', (error) => resolve(codeOf(error)))
      .end(body);
  });
}

/** It stays open after the server's end is closed, as does a client that has not noticed that yet. */
async function connection(url: string) {
  const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), allowHalfOpen: true });
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  return socket.setEncoding('utf8');
}

async function usedConnection(url: string) {
  const socket = await connection(url);
  socket.write(head('GET /healthz'));
  await once(socket, 'data');
  return socket;
}

async function storedIds(databaseUrl: string) {
  const db = await openDatabase(await engineFor(databaseUrl));
  const rows = await db.query.selectFrom('agents').select('id').execute();
  await db.close();
  return rows.map(({ id }) => id).toSorted();
}

it.skipIf(lacks('python3'))('stores and answers every ping through restarts on a passed socket', async () => {
  const env = await install();
  const owner = await startSocketOwner(env);
  // A start that fails must leave the queue to the next.
  const failing = { STILLHERE_SECRET: 'not-the-secret-of-this-database' };
  await owner.start();
  await addKey(owner.url);

  const pool = new Agent({ keepAlive: true });
  onTestFinished(() => pool.destroy());
  const answers = new Map<string, unknown>();
  const sending = new AbortController();
  const senders = Array.from({ length: 8 }, async (_value, sender) => {
    for (let count = 0; !sending.signal.aborted; count++) {
      const id = `a${sender}-${count}`;
      answers.set(id, await pingOnce(owner.url, id, sender < 4 && pool, sender % 2 ? 'output' : undefined));
    }
  });
  const someMore = () => expect.poll(() => answers.size).toBeGreaterThan(answers.size + 100);
  for (const settings of [[{}], [failing, {}]]) {
    await someMore();
    expect(await owner.stop()).toBe(0);
    for (const each of settings) await owner.start(each);
  }
  await someMore();
  sending.abort();
  await Promise.all(senders);
  expect(await owner.stop()).toBe(0);

  expect([...answers].filter(([, answer]) => answer !== 201)).toEqual([]);
  expect(await storedIds(`sqlite:${env.STILLHERE_DATA_DIR}/stillhere.db`)).toEqual(
    [...answers.keys()].toSorted(),
  );
  expect(owner.output.stderr).toContain('STILLHERE_SECRET');
  // The watch fails if it asks any port but the passed one.
  expect(owner.output.stderr).not.toContain('failed and will be tried again');
});

it.skipIf(lacks('systemd-socket-activate')).each([
  ['two sockets', (folder: string) => [`${folder}-a`, `${folder}-b`], 'LISTEN_FDS: must be 1'],
  ['a Unix socket', (folder: string) => [`${folder}-a`], 'LISTEN_FDS: must be a TCP socket'],
])('refuses %s from systemd', async (_name, pathsIn, message) => {
  const { STILLHERE_DATA_DIR: folder = '' } = await install();
  const paths = pathsIn(folder);
  const args = [...paths.map((path) => `--listen=${path}`), `--setenv=STILLHERE_DATA_DIR=${folder}`];
  const server = start(requireProgram('systemd-socket-activate'), [...args, process.execPath, CLI, 'serve']);
  await server.printed(`Listening on ${paths.at(-1)}`);
  connect(paths[0] ?? '').on('error', () => {});
  await server.printed(message);
  expect((await server.exited).code).toBe(1);
});

it('holds requests while it waits for the database', async () => {
  const world = await startWorld('postgres');
  await addKey(world.server.url);
  const url = `http://127.0.0.1:${await lastingPort()}`;
  const answers = await world.db.write(async (tx) => {
    await sql`lock table stillhere_audit_head`.execute(tx.query);
    start(process.execPath, [CLI, 'serve'], {
      ...(await install()),
      STILLHERE_PORT: new URL(url).port,
      STILLHERE_DATABASE_URL: world.databaseUrl,
      STILLHERE_SECRET: SECRET,
      // These are meant for another process, so it opens its own port.
      LISTEN_FDS: '1',
      LISTEN_PID: '1',
    });
    await expect.poll(() => connection(url).catch(() => undefined)).toBeDefined();
    const lines = [
      head(`GET /ping/${KEY}/a?create=1`),
      head('GET /readyz'),
      head('GET /ws?id=b&create=1', ...UPGRADE),
    ];
    const sockets = await Promise.all(lines.map(() => connection(url)));
    return sockets.map((socket, at) => {
      socket.write(lines[at] ?? '');
      return once(socket, 'data');
    });
  });
  expect((await Promise.all(answers)).map(([answer]) => answer.slice(9, 12))).toEqual(['201', '200', '101']);
});

it('answers, as it stops, on every connection that it has accepted', async () => {
  const world = await startWorld('sqlite');
  const { url } = world.server;
  await addKey(url);
  const [silent, slow, upgrading] = [await connection(url), await connection(url), await connection(url)];
  slow.write(head(`POST /ping/${KEY}/slow?create=1`, 'Content-Length: 4'));
  const idle = await usedConnection(url);

  const stopped = world.stop();
  await once(idle, 'end');
  silent.write(head(`GET /ping/${KEY}/silent?create=1`));
  expect(await text(silent)).toMatch(/^HTTP\/1.1 201 .*connection: close/is);
  upgrading.write(head('GET /ws?id=upgrading&create=1', ...UPGRADE));
  expect(await once(upgrading, 'data')).toEqual([expect.stringMatching(/^HTTP\/1.1 101 /)]);
  upgrading.end();
  // A request that is under way gets longer than a connection that sends nothing.
  world.clock.advance(5 * SECOND);
  slow.write('done');
  expect(await text(slow)).toMatch(/^HTTP\/1.1 201 .*connection: close/is);
  await stopped;
  expect(await storedIds(world.databaseUrl)).toEqual(['silent', 'slow', 'upgrading']);
});

it('cuts a connection that sends nothing, and then a request that never ends', async () => {
  const world = await startWorld('sqlite');
  const { url } = world.server;
  const [silent, stuck] = [await connection(url), await connection(url)];
  stuck.write(head(`POST /ping/${KEY}`, 'Content-Length: 4'));
  const idle = await usedConnection(url);
  const stopped = world.stop();
  await once(idle, 'end');
  world.clock.advance(2 * SECOND);
  expect(await text(silent)).toBe('');
  world.clock.advance(6 * SECOND);
  expect(await text(stuck)).toBe('');
  await stopped;
});

it('takes a request on a kept-alive connection after the stop, and one that crosses its close', async () => {
  const clock = new VirtualClock();
  const listener = new Listener({ host: '127.0.0.1', port: 0 }, { clock, lingerMs: 500 });
  const url = `http://127.0.0.1:${(await listener.open()).port}`;
  const taken: unknown[] = [];
  listener.serve({
    request: ({ url: path }, response) => void response.end(String(taken.push(path))),
    upgrade: async () => {},
  });
  const [early, late] = [await usedConnection(url), await usedConnection(url)];
  const drained = listener.drain();
  early.write(head('GET /early'));
  expect(await text(early)).toMatch(/^HTTP\/1.1 200 .*connection: close/is);
  clock.advance(500);
  await once(late, 'end');
  late.end(head('GET /late'));
  await drained;
  expect(taken.slice(2)).toEqual(['/early', '/late']);
});
