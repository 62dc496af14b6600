import { describe, expect, it } from 'vitest';
import { Batcher } from '../../src/support/async/batcher.js';
import { SECOND } from '../../src/support/time.js';
import { ENGINES, failWrites } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { startWorld } from '../helpers/world.js';

it('runs calls that arrive together as one batch, and fails only that batch', async () => {
  const batches: string[][] = [];
  const batcher = new Batcher(async (keys: string[]) => {
    if (batches.push(keys) === 1) throw new Error('busy');
    return new Map(keys.map((key) => [key, key.toUpperCase()]));
  });
  const first = await Promise.allSettled(['a', 'b', 'a'].map((key) => batcher.add(key)));
  expect(first.map(({ status }) => status)).toEqual(['rejected', 'rejected', 'rejected']);
  expect(await batcher.add('c')).toBe('C');
  expect(batches).toEqual([['a', 'b'], ['c']]);
});

describe.each(ENGINES)('HTTP heartbeats on %s', (engine) => {
  it('changes lastSeen and nothing else, even within one millisecond', async () => {
    const world = await startWorld(engine);
    const token = await world.liveAgent('a', { status: 'SUSPENDED' });
    const read = () => world.db.query.selectFrom('agents').selectAll().executeTakeFirstOrThrow();
    const before = await read();
    for (const method of ['GET', 'POST', 'HEAD']) {
      const reply = await world.request(
        method,
        `/ping/${token}`,
        method === 'POST' ? '{not json' : undefined,
        { 'content-type': 'json' },
      );
      expect(reply).toMatchObject({
        status: 200,
        text: method === 'HEAD' ? '' : 'OK',
        headers: { 'stillhere-interval': '10' },
      });
    }
    expect(await read()).toEqual({ ...before, lastSeen: before.lastSeen + 3 });
    expect((await world.ping('unknown')).status).toBe(404);
  });

  it('sets the status when asked to', async () => {
    const world = await startWorld(engine);
    const token = await world.liveAgent('a');
    await world.ping(`${token}?status=stopping`);
    expect(await world.agent('a')).toMatchObject({ status: 'STOPPING', state: 'online' });
  });

  it('stores only hashes, and keeps an old token for the overlap', async () => {
    const world = await startWorld(engine);
    const old = await world.liveAgent('a');
    const fresh = await world.api('POST', '/agents/a/tokens', { overlapSeconds: 60 });
    const stored = [
      await world.db.query.selectFrom('agent_tokens').selectAll().execute(),
      await world.list('/agents/a/tokens'),
    ];
    expect(JSON.stringify(stored)).not.toMatch(new RegExp(`${old}|${fresh.token}`));
    await world.pass(59 * SECOND);
    expect((await world.ping(old)).status).toBe(200);
    await world.pass(SECOND);
    expect((await world.ping(old)).status).toBe(404);
    expect((await world.ping(fresh.token)).status).toBe(200);
    await (await world.addReplica()).api('DELETE', `/agents/a/tokens/${fresh.id}`);
    expect((await world.ping(fresh.token)).status).toBe(404);
  });

  it('lets a key enrol agents, send heartbeats for those, and do nothing else', async () => {
    const world = await startWorld(engine);
    const { id, key } = await world.api('POST', '/enrolment-keys', {
      name: 'k',
      labels: { pool: 'w' },
      timeoutSeconds: 5,
    });
    await world.api('POST', '/agents', { id: 'foreign' });
    expect((await world.ping(`${key}/w%2F1`)).status).toBe(404);
    const racing = await Promise.all(
      [1, 2, 3].map(() => world.ping(`${key}/w%2F1?create=1&label=zone=b&label=pool=mine`)),
    );
    expect(racing.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([200, 200, 201]);
    expect(await world.agent('w/1')).toMatchObject({
      state: 'online',
      labels: { pool: 'w', zone: 'b' },
      timeoutSeconds: 5,
    });

    expect((await world.ping(`${key}/foreign`)).status).toBe(404);
    expect((await world.ping(`${key}/foreign?create=1`)).status).toBe(409);
    expect(
      (await world.request('GET', `${P}/agents`, undefined, { authorization: `Bearer ${key}` })).status,
    ).toBe(401);
    await world.api('DELETE', `/enrolment-keys/${id}`);
    expect((await world.ping(`${key}/w%2F1`)).status).toBe(404);
  });

  it('stops counting a remembered credential as soon as another replica takes something from it', async () => {
    const world = await startWorld(engine);
    const other = await world.addReplica();
    const tokens = [
      await world.liveAgent('revoked'),
      await world.liveAgent('posting'),
      await world.liveAgent('bystander'),
    ];
    await other.api('POST', '/agents/revoked/tokens', { overlapSeconds: 0 });
    await world.pass(SECOND);
    expect((await Promise.all(tokens.map((token) => world.ping(token)))).map(({ status }) => status)).toEqual(
      [404, 200, 200],
    );
    await other.api('PATCH', '/agents/posting', { postOnly: true });
    await world.pass(SECOND);
    await Promise.all(tokens.map((token) => world.ping(token)));
    expect((await world.list('/agents')).map(({ lastSeen }) => lastSeen.slice(17, 19))).toEqual([
      '02',
      '01',
      '00',
    ]);
  });

  it('stores the heartbeats that arrive beside a bad one', async () => {
    const world = await startWorld(engine);
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const replies = await Promise.all(
      ['a', 'b%00', 'c', 'x'.repeat(201)].map((id) => world.ping(`${key}/${id}?create=1`)),
    );
    expect(replies.map(({ status }) => status)).toEqual([201, 400, 201, 400]);
    expect(replies[1].json.detail).toMatch(/^id: .*NUL/);
  });

  it('answers 503, fails /readyz and pages nobody while it cannot store, then recovers unaided', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a');
    const fix = await failWrites(world.db, 'update of "lastSeen"', 'agents');
    expect(await world.ping(token)).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
    for (let seconds = 0; seconds < 200; seconds += 2) {
      world.clock.advance(2 * SECOND);
      await world.replica.sweep().catch(() => {});
    }
    expect((await world.request('GET', '/readyz')).status).toBe(503);
    expect((await world.request('GET', '/healthz')).status).toBe(200);

    await fix();
    await world.run(10 * SECOND);
    expect((await world.request('GET', '/readyz')).status).toBe(200);
    expect((await world.ping(token)).status).toBe(200);
    expect(hook.requests).toEqual([]);
  });
});

it.skipIf(!ENGINES.includes('postgres'))(
  "does not hold up other agents' heartbeats for a locked row",
  async () => {
    const world = await startWorld('postgres');
    const [locked, free] = [await world.liveAgent('locked'), await world.liveAgent('free')];
    const brieflyLocked = await world.liveAgent('brief');
    const { waiting } = await world.db.write(async (tx) => {
      await tx.query.selectFrom('agents').select('key').where('id', '=', 'locked').forUpdate().execute();
      const pending = world.ping(locked);
      const { brief } = await world.db.write(async (other) => {
        await other.query.selectFrom('agents').select('key').where('id', '=', 'brief').forUpdate().execute();
        const beat = world.ping(`${brieflyLocked}?status=ERROR`);
        for (let beats = 0; beats < 3; beats++) expect((await world.ping(free)).status).toBe(200);
        return { brief: beat };
      });
      expect((await brief).status).toBe(200);
      return { waiting: pending };
    });
    expect((await waiting).status).toBe(200);
  },
);
