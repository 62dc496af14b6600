import { once } from 'node:events';
import { describe, expect, it, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { bearer } from '../helpers/http.js';
import { startWorld, type World } from '../helpers/world.js';

async function connect(world: World, token: string, query = '', options = {}) {
  const socket = new WebSocket(`${world.server.url}/ws${query}`, { headers: bearer(token), ...options });
  onTestFinished(() => socket.terminate());
  const next = async () => JSON.parse(String((await once(socket, 'message'))[0]));
  const welcome = await next();
  const closed = once(socket, 'close').then(([code, reason]) => ({ code, reason: String(reason) }));
  const send = (frame: object) => {
    socket.send(JSON.stringify(frame));
    return next();
  };
  return { socket, welcome, closed, send };
}

const stateOf = (world: World, id: string) => async () => (await world.agent(id)).state;

describe.each(ENGINES)('WebSockets on %s', (engine) => {
  it('counts connecting and each frame as a heartbeat, and takes a status', async () => {
    const world = await startWorld(engine);
    const { token } = await world.api('POST', '/agents', { id: 'a', timeoutSeconds: 90 });
    const { welcome, send } = await connect(world, token);
    expect(welcome).toEqual({ type: 'welcome', intervalSeconds: 30 });
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
    await world.pass(SECOND);
    expect(await send({ type: 'heartbeat' })).toMatchObject({ type: 'ack' });
    expect(await world.agent('a')).toMatchObject({ lastSeen: '2030-01-01T00:00:01.000Z', status: 'RUNNING' });
    await send({ type: 'status', status: 'ERROR' });
    expect(await world.agent('a')).toMatchObject({ status: 'ERROR' });
  });

  it('refuses a bad token with 401, and closes on a revoked one', async () => {
    const world = await startWorld(engine);
    await expect(connect(world, 'unknown')).rejects.toThrow(/401/);
    const { socket, closed } = await connect(world, await world.liveAgent('a'));
    await world.api('POST', '/agents/a/tokens', { overlapSeconds: 0 });
    socket.send('{"type":"heartbeat"}');
    expect(await closed).toMatchObject({ code: 4401 });
  });

  it('enrols with a key, but does not bring back a removed agent', async () => {
    const world = await startWorld(engine);
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const { socket, closed } = await connect(world, key, '?id=a&create=1&label=zone%3Db');
    expect(await world.agent('a')).toMatchObject({ state: 'online', labels: { zone: 'b' } });
    await world.api('DELETE', '/agents/a');
    socket.send('{"type":"heartbeat"}');
    expect(await closed).toMatchObject({ code: 4401 });
  });

  it("keeps watching an ephemeral agent that its predecessor's goodbye removed", async () => {
    const world = await startWorld(engine);
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', ephemeral: true });
    const { send } = await connect(world, key, '?id=a&create=1');
    await world.ping(`${key}/a/goodbye`);
    await send({ type: 'heartbeat' });
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });

  it('reads offline at once on a close, but pages only after timeout and grace', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    (await connect(world, await world.liveAgent('a'))).socket.close();
    await expect.poll(stateOf(world, 'a')).toBe('offline');
    await world.run(89 * SECOND);
    expect(hook.events).toEqual([]);
    await world.run(2 * SECOND);
    expect(hook.events).toEqual(['agent.offline a']);
  });

  it('marks nothing when an older connection closes or the server shuts down', async () => {
    const world = await startWorld(engine);
    const token = await world.liveAgent('a');
    const older = await connect(world, token);
    const newer = await connect(world, token);
    const witness = await connect(world, await world.liveAgent('witness'));
    older.socket.close();
    await older.closed;
    witness.socket.close();
    await expect.poll(stateOf(world, 'witness')).toBe('offline');
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
    await world.restart();
    expect(await newer.closed).toMatchObject({ code: 1001 });
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });

  it('reaps a socket that answers no ping, and keeps one that does', async () => {
    const world = await startWorld(engine);
    const dead = await connect(world, await world.liveAgent('dead'), '', { autoPong: false });
    const live = await connect(world, await world.liveAgent('live'));
    for (let tick = 0; tick < 15; tick++) world.server.gateway.tick();
    await once(live.socket, 'ping');
    live.socket.ping();
    await once(live.socket, 'pong');
    for (let tick = 0; tick < 15; tick++) world.server.gateway.tick();
    expect(await dead.closed).toMatchObject({ code: 1006 });
    await expect.poll(stateOf(world, 'dead')).toBe('offline');
    expect(await live.send({ type: 'heartbeat' })).toMatchObject({ type: 'ack' });
  });

  it('sends agents away, unmarked, from a replica that is not ready', async () => {
    const world = await startWorld(engine);
    const { closed } = await connect(world, await world.liveAgent('a'));
    world.clock.advance(6 * SECOND);
    world.server.gateway.tick();
    expect(await closed).toMatchObject({ code: 1013 });
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });

  it('closes on a bad frame with a code that says why, and disturbs nobody else', async () => {
    const world = await startWorld(engine);
    const token = await world.liveAgent('a');
    const bystander = await connect(world, await world.liveAgent('b'));
    const frames: [string | Buffer, number, RegExp][] = [
      ['{oops', 1007, /not valid JSON/],
      ['{"type":"hello"}', 1008, /^type: /],
      ['{"type":"status","status":"RUNNING\\u0000"}', 1008, /^status: /],
      ['null', 1008, /^frame: /],
      [Buffer.from('{}'), 1003, /must be text/],
      ['x'.repeat(5000), 1009, /^/],
    ];
    for (const [frame, code, reason] of frames) {
      const { socket, closed } = await connect(world, token);
      socket.send(frame);
      expect(await closed).toEqual({ code, reason: expect.stringMatching(reason) });
      expect(await bystander.send({ type: 'heartbeat' })).toMatchObject({ type: 'ack' });
    }
  });
});
