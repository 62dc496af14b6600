import { once } from 'node:events';
import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { WebSocket } from 'ws';
import { reviewFullness } from '../../src/access/quotas/fullness.js';
import { openDirectory } from '../../src/index.js';
import { MINUTE } from '../../src/support/time.js';
import { ENGINES, type EngineName } from '../helpers/databases.js';
import { bearer, P } from '../helpers/http.js';
import { startWorld } from '../helpers/world.js';

async function start(engine: EngineName, fields: object) {
  const world = await startWorld(engine);
  const { id, key } = await world.api('POST', '/enrolment-keys', { name: 'fleet', ...fields });
  return {
    world,
    id,
    key,
    enrol: async (agent: string, query = '', replica = world) =>
      (await replica.ping(`${key}/${agent}?create=1${query}`)).status,
    used: async () => (await world.list('/enrolment-keys'))[0].used,
    bell: async () => {
      await reviewFullness(world.db);
      await world.replica.route();
      const events = (await world.list('/notifications')).map(({ event }) => event);
      return events.filter((event) => event.startsWith('enrolment_key.')).toReversed();
    },
  };
}

const [FULL, FREED] = ['enrolment_key.full', 'enrolment_key.freed'];

describe.each(ENGINES)("an enrolment key's quotas on %s", (engine) => {
  it('refuse only new agents, are announced once, and can be raised', async () => {
    const { world, id, key, enrol, used, bell } = await start(engine, { maxAgents: 2 });
    expect([await enrol('a'), await enrol('b'), await enrol('c')]).toEqual([201, 201, 409]);
    expect((await world.ping(`${key}/c?create=1`)).json.detail).toMatch(
      new RegExp(`quota of 2 agents.*stillhere enrolment-keys set ${id} --max-agents`),
    );
    for (const path of ['a?create=1', 'a', 'a/start', 'a/0', 'b/goodbye', 'b?create=1'])
      expect((await world.ping(`${key}/${path}`)).status).toBe(200);
    expect(await world.list('/enrolment-keys')).toMatchObject([
      { maxAgents: 2, maxBytes: 32_000_000, fullAt: expect.any(String) },
    ]);
    await world.api('PATCH', `/enrolment-keys/${id}`, { maxAgents: 1, maxBytes: 64_000_000 });
    expect(await bell()).toEqual([FULL]);

    expect(await world.api('PATCH', `/enrolment-keys/${id}`, { maxAgents: 3 })).toMatchObject({
      fullAt: null,
    });
    expect([await enrol('c'), await enrol('d'), (await used()).agents]).toEqual([201, 409, 3]);
    await world.api('DELETE', `/enrolment-keys/${id}`);
    expect(await bell()).toEqual([FULL, FREED, FULL, FREED]);
    expect((await world.request('PATCH', `${P}/enrolment-keys/${id}`, { maxAgents: 9 })).status).toBe(404);
  });

  it("count the bytes of ids, names and the agents' own labels", async () => {
    const { world, key, enrol, used, bell } = await start(engine, { maxBytes: 300, labels: { pool: 'w' } });
    const long = `&label=note=${'x'.repeat(200)}`;
    expect(await enrol('a', `&name=Z%C3%BCrich${long}`)).toBe(201);
    expect((await used()).bytes).toBe(1 + 7 + 210);
    expect((await world.ping(`${key}/b?create=1${long}`)).json.detail).toMatch(/300 B of .*--max-bytes/);
    expect(await enrol('b')).toBe(201);
    // Enrolling again changes no label, so it needs no room.
    expect([await enrol('b', long), (await world.agent('b')).labels]).toEqual([200, { pool: 'w' }]);
    expect((await used()).bytes).toBe(219);
    // There is a margin, but not for the agent that is being refused.
    world.clock.advance(10 * MINUTE);
    expect(await bell()).toEqual([FULL]);
  });

  it('are freed however an agent leaves, and churn at the limit is one notice', async () => {
    const { world, key, enrol, used, bell } = await start(engine, { maxAgents: 20, ephemeral: true });
    await Promise.all(Array.from({ length: 20 }, (_value, at) => enrol(`w${at}`)));
    for (let at = 0; at < 3; at++) {
      expect(await enrol(`new${at}`)).toBe(409);
      await world.ping(`${key}/w${at}/goodbye`);
      world.clock.advance(4 * MINUTE);
      expect(await bell()).toEqual([FULL]);
      expect(await enrol(`new${at}`)).toBe(201);
    }
    await world.api('DELETE', '/agents/w3');
    const directory = await openDirectory({ url: world.databaseUrl });
    await directory.registry.unregister('w4');
    await directory.registry.register({ id: 'w4' });
    await directory.close();
    // An older library knows nothing of quotas.
    await sql`delete from agents where id = 'w5'`.execute(world.db.query);
    expect(await used()).toMatchObject({ agents: 17, bytes: 4 * 2 + 10 * 3 + 3 * 4 });
    world.clock.advance(MINUTE);
    expect(await bell()).toEqual([FULL, FREED]);
    expect((await used()).agents).toBe(17);
  });

  it("refuse a new agent's socket, and take an enrolled one's", async () => {
    const { world, key, enrol } = await start(engine, { maxAgents: 1, ephemeral: true });
    const connect = (id: string) =>
      new WebSocket(`${world.server.url}/ws?create=1&id=${id}`, { headers: bearer(key) });
    const socket = connect('a');
    await once(socket, 'message');
    expect(String((await once(connect('b'), 'error'))[0])).toContain('409');
    socket.send('{"type":"heartbeat"}');
    expect(String((await once(socket, 'message'))[0])).toContain('ack');

    // An ephemeral agent's socket enrols it again, which needs room like any other enrolment.
    await world.ping(`${key}/a/goodbye`);
    expect(await enrol('b')).toBe(201);
    socket.send('{"type":"heartbeat"}');
    await once(socket, 'close');
    expect(await world.list('/agents')).toMatchObject([{ id: 'b' }]);
  });

  it('hold exactly across replicas, and refuse no agent that got in', async () => {
    const { world, enrol, used, bell } = await start(engine, { maxAgents: 25 });
    const replicas = [world, await world.addReplica()];
    const answers = await Promise.all(
      Array.from({ length: 40 }, (_value, at) =>
        Promise.all([...replicas, world].map((replica) => enrol(`w${at}`, '', replica))),
      ),
    );
    const kinds = answers.map((statuses) => statuses.toSorted((a, b) => a - b).join());
    expect(kinds.toSorted()).toEqual([...Array(25).fill('200,200,201'), ...Array(15).fill('409,409,409')]);
    expect([(await used()).agents, await bell()]).toEqual([25, [FULL]]);
  });
});
