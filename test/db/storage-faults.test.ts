import { setTimeout as sleep } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Heartbeats } from '../../src/agents/heartbeats/group-commit.js';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { CLI, type Environment } from '../helpers/programs/child.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { cli, installation, start } from '../helpers/programs/processes.js';
import { startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

type Fault = (env: Environment, pid: number) => Promise<() => unknown>;

/** A limit on file size fails every write as a full disk does, and needs no privilege. */
const fillDisk: Fault = async (_env, pid) => {
  const limit = async (size: string) =>
    expect(await start(requireProgram('prlimit'), [`--pid=${pid}`, `--fsize=${size}:`]).exited).toMatchObject(
      { code: 0 },
    );
  await limit('0');
  return () => limit('unlimited');
};

const lockFile: Fault = async (env) => {
  const other = new Sqlite(`${env.STILLHERE_DATA_DIR}/stillhere.db`, { timeout: 30_000 });
  onTestFinished(() => void other.close());
  other.exec('begin exclusive');
  return () => other.close();
};

async function survives(fault: Fault) {
  const env = await installation('sqlite', { STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN });
  // Its log is on the same disk.
  const command = ['-c', 'exec "$0" "$1" serve 2> "$STILLHERE_DATA_DIR.log"', process.execPath, CLI];
  const server = start('sh', command, env);
  await server.printed('listening on');
  const url = /listening on (\S+)/.exec(server.output.stdout)?.[1];
  const create = (path: string, body: object) => call('POST', url + P + path, body, bearer(ADMIN_TOKEN));
  const readiness = async () => (await call('GET', `${url}/readyz`)).status;

  const receiver = await startReceiver();
  const channel = await create('/channels', { name: 'ops', type: 'webhook', config: { url: receiver.url } });
  await create('/subscriptions', { channelId: channel.json.id });
  const add = async (id: string, graceSeconds: number) =>
    (await create('/agents', { id, timeoutSeconds: 0.5, graceSeconds })).json.pingUrl;
  const [living, dying] = [await add('living', 4), await add('dying', 1)];
  for (const pingUrl of [living, dying]) await call('GET', pingUrl);

  const fix = await fault(env, Number(server.child.pid));
  const refused = { status: 503, headers: { 'retry-after': '1' } };
  expect(await Promise.all([call('GET', living), create('/agents', { id: 'late' })])).toMatchObject([
    refused,
    refused,
  ]);
  // Turning unready takes longer than either agent's timeout + grace.
  await expect.poll(readiness, { interval: 200 }).toBe(503);
  expect((await call('GET', `${url}/healthz`)).status).toBe(200);

  await fix();
  while (receiver.events.length === 0) {
    expect((await call('GET', living)).status).toBe(200);
    await sleep(100);
  }
  expect(receiver.events).toEqual(['agent.offline dying']);
  expect(await readiness()).toBe(200);
  expect((await create('/agents', { id: 'late' })).status).toBe(201);
  expect(await cli(env, 'audit', 'verify')).toMatchObject({ code: 0 });
}

it.skipIf(lacks('prlimit'))(
  'answers 503 on a full disk, recovers unaided and pages only the agent that died',
  () => survives(fillDisk),
);

it('does the same while another program holds the SQLite file', () => survives(lockFile));

it.each(ENGINES)(
  'does not end an outage with a heartbeat from before it that was held up, on %s',
  async (engine) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.pass(SECOND);
    await world.liveAgent('a');
    const { key } = await world.db.query.selectFrom('agents').select('key').executeTakeFirstOrThrow();
    const heartbeats = new Heartbeats(world.db, world.clock);
    await world.run(89 * SECOND);
    const justBefore = world.clock.now();
    await world.run(1500);
    await world.pass(10 * SECOND);

    await expect(heartbeats.beat(key, justBefore)).rejects.toMatchObject({ kind: 'unavailable' });
    await world.run(100 * SECOND);
    expect(hook.events).toEqual(['agent.offline a']);

    // One that came after the page shows a real return, however long it was held up.
    await heartbeats.beat(key, justBefore + 2 * SECOND);
    await world.run(10 * SECOND);
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
  },
);

it.each(ENGINES)(
  'pages only for a gateway whose last heartbeat waited for the database, on %s',
  async (engine) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.pass(10 * SECOND);
    await world.liveAgent('gateway', { graceSeconds: 0 });
    await world.liveAgent('child', { parent: 'gateway', graceSeconds: 0 });
    await world.pass(10 * SECOND);
    const gateway = world.db.query.selectFrom('agents').select('key').where('id', '=', 'gateway');
    const { key } = await gateway.executeTakeFirstOrThrow();
    // This replica's clock moves on between the heartbeat's arrival and its turn, while another watches.
    const clock = { now: vi.fn(() => world.clock.now()), after: world.clock.after.bind(world.clock) };
    clock.now.mockReturnValueOnce(world.clock.now()).mockReturnValueOnce(world.clock.now());
    await world.pass(9 * SECOND);
    await new Heartbeats(world.db, clock).beat(key);
    await world.run(12 * SECOND);
    await world.run(20 * SECOND);
    expect(hook.events).toEqual(['agent.offline gateway']);
  },
);
