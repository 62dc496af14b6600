import { inspect } from 'node:util';
import { describe, expect, it, vi } from 'vitest';
import { Status } from '../../src/agents/fields.js';
import { connect } from '../../src/client/index.js';
import { STATUSES as CLIENT_STATUSES } from '../../src/client/options.js';
import { ping } from '../../src/client/ping.js';
import { yieldToIo } from '../../src/support/async/clock.js';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { startAgent, startRelay } from '../helpers/agents.js';
import { freePort } from '../helpers/net/ports.js';
import { startReceiver } from '../helpers/receiver.js';
import { START } from '../helpers/virtual-clock.js';
import { startWorld, type World } from '../helpers/world.js';

async function setUp(fields = {}) {
  const world = await startWorld('sqlite');
  const { token } = await world.api('POST', '/agents', { id: 'a', ...fields });
  return { world, token, url: world.server.url };
}

async function lastSeen(world: World) {
  return Date.parse((await world.agent('a')).lastSeen) - START;
}

describe('options', () => {
  const url = 'http://127.0.0.1:1';
  const token = 'sha_hunter2';
  it.each<[string, ReturnType<typeof JSON.parse>]>([
    ['options', undefined],
    ['url', { token }],
    ['url', { url: '127.0.0.1:1', token }],
    ['url', { url: `${url}/ping/${token}`, token }],
    ['url', { url: `${url}?token=${token}`, token }],
    ['url', { url, urls: [url], token }],
    ['urls', { urls: [], token }],
    ['urls', { urls: url, token }],
    ['token', { url }],
    ['token', { url, token: '' }],
    ['token', { url, token: `Bearer ${token}` }],
    ['token', { url, token, key: token }],
    ['labels', { url, token, labels: {} }],
    ['id', { url, key: token }],
    ['id', { url, key: token, id: '..' }],
    ['id', { url, key: token, id: '\ud800' }],
    ['labels', { url, key: token, id: 'a', labels: { 'a=b': 'c' } }],
    ['labels', { url, key: token, id: 'a', labels: new Map([['a', 'b']]) }],
    ['status', { url, token, status: 'UNKNOWN' }],
    ['health', { url, token, health: true }],
    ['healthCheck', { url, token, healthCheck: () => true }],
  ])('throws at the call and names a bad %s (%#)', (name, options) => {
    expect(() => connect(options)).toThrow(TypeError);
    expect(() => connect(options)).toThrow(new RegExp(`^${name}: (?!.*hunter2)`));
  });

  it("knows the server's statuses", () => {
    expect(CLIENT_STATUSES).toEqual(Status.options);
  });
});

describe('beating', () => {
  it("keeps the server's interval on one socket, follows a change, and reads offline once closed", async () => {
    const { world, token, url } = await setUp({ timeoutSeconds: 60 });
    const relay = await startRelay(url);
    const { clock, errors, close } = startAgent({ url: relay.url, token: `${token}\r\n` }, world);
    await clock.pass(59 * SECOND);
    expect(await lastSeen(world)).toBe(40 * SECOND);
    await world.api('PATCH', '/agents/a', { timeoutSeconds: 400 * 86_400 });
    await clock.pass(SECOND);
    expect(clock.untilNext).toBe(30 * SECOND);
    await close();
    await expect.poll(() => world.agent('a')).toMatchObject({ state: 'offline' });
    expect([relay.connections, errors, clock.untilNext]).toEqual([1, [], Infinity]);
  });

  it('is not paged for when a long timeout is lowered while it sleeps', async () => {
    const { world, token, url } = await setUp({ timeoutSeconds: 3600 });
    const { clock } = startAgent({ url, token }, world);
    await clock.rest();
    await world.api('PATCH', '/agents/a', { timeoutSeconds: 15 });
    await clock.pass(80 * SECOND);
    expect([await lastSeen(world), await world.list('/episodes')]).toEqual([80 * SECOND, []]);
  });

  it('sets the status at once, again after a reconnect, and before closing', async () => {
    const { world, token, url } = await setUp();
    const relay = await startRelay(url);
    const { clock, setStatus, close, codes } = startAgent({ url: relay.url, token, status: 'STARTING' });
    await clock.rest();
    expect(await world.agent('a')).toMatchObject({ status: 'STARTING' });
    setStatus('SUSPENDED');
    setStatus(JSON.parse('"asleep"'));
    await clock.pass(50);
    expect([(await world.agent('a')).status, codes()]).toEqual(['SUSPENDED', ['bad-status']]);

    await world.request('GET', `/ping/${token}?status=ERROR`);
    await world.restart();
    relay.to = world.server.url;
    await expect.poll(() => clock.untilNext).toBeLessThanOrEqual(SECOND);
    await clock.pass(SECOND);
    expect(await world.agent('a')).toMatchObject({ status: 'SUSPENDED' });

    setStatus('STOPPED');
    await Promise.all([close(), close(), clock.jump()]);
    expect(await world.agent('a')).toMatchObject({ status: 'STOPPED' });
  });

  it('backs off no longer than its interval, says so once, and returns to a WebSocket', async () => {
    const { world, token, url } = await setUp({ timeoutSeconds: 6 });
    const relay = await startRelay(url);
    const { clock, codes, close } = startAgent({ url: relay.url, token });
    await clock.rest();
    await world.stop();
    await expect.poll(() => clock.untilNext).toBeLessThanOrEqual(SECOND);
    const pauses: number[] = [];
    // An odd number, so that the first try after the restart is over HTTP.
    while (pauses.length < 21) {
      pauses.push(clock.untilNext);
      await clock.pass(clock.untilNext);
    }
    expect(Math.max(...pauses)).toBeLessThanOrEqual(2 * SECOND);
    const backoffs = pauses.slice(8).filter((pause) => pause >= 500);
    expect(backoffs).toHaveLength(7);
    expect(new Set(backoffs).size).toBeGreaterThan(1);
    expect(codes()).toEqual(['unreachable']);

    await world.start();
    relay.to = world.server.url;
    const before = relay.connections;
    await clock.pass(10 * SECOND);
    expect(relay.connections - before).toBe(2);
    await close();
    await expect.poll(() => world.agent('a')).toMatchObject({ state: 'offline' });
  });

  it('leaves a connection that turns into a black hole before the timeout', async () => {
    const { world, token, url } = await setUp({ graceSeconds: 0 });
    const relay = await startRelay(url);
    const { clock, errors } = startAgent({ urls: [relay.url, url], token }, world);
    await clock.rest();
    relay.isHole = true;
    await clock.jump();
    await expect.poll(() => relay.swallowed).toBe(1);
    await clock.jump();
    await clock.pass(50);
    expect(await lastSeen(world)).toBeGreaterThan(15 * SECOND);
    await clock.pass(MINUTE);
    expect([await world.list('/episodes'), errors]).toEqual([[], []]);
  });

  it('gets past a black hole in a second, before it knows the interval', async () => {
    const { world, token, url } = await setUp();
    const hole = await startRelay(url, true);
    const { clock } = startAgent({ urls: [hole.url, url], token });
    await expect.poll(() => hole.swallowed).toBe(1);
    await clock.jump(SECOND);
    await clock.pass(50);
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });

  it('closes within 2 s of a black hole', async () => {
    const hole = await startRelay((await startReceiver()).url, true);
    const { clock, close } = startAgent({ url: hole.url, token: 'sha_x' });
    await expect.poll(() => hole.swallowed).toBe(1);
    await Promise.all([close(), clock.jump(2 * SECOND)]);
    expect(clock.untilNext).toBe(Infinity);
  });
});

describe('the health check', () => {
  it.each([
    ['gives false', () => false],
    ['gives nothing', vi.fn()],
    ['throws', () => JSON.parse('{')],
    ['rejects', () => Promise.reject(Object.create(null))],
    ['hangs', () => new Promise<boolean>(() => {})],
  ])('stops beats, statuses and reconnects while it %s', async (_how, stuck) => {
    const { world, token, url } = await setUp();
    const relay = await startRelay(url);
    const health = vi.fn<() => boolean | Promise<boolean>>(() => true);
    const { clock, codes, setStatus } = startAgent({ url: relay.url, token, health }, world);
    await clock.rest();
    const lastHealthy = await lastSeen(world);
    health.mockImplementation(stuck);
    setStatus('ERROR');
    await world.restart();
    relay.to = world.server.url;
    while (clock.now() < 2 * MINUTE) await clock.jump();
    expect([await lastSeen(world), relay.connections, codes()]).toEqual([lastHealthy, 1, ['unhealthy']]);
    expect(await world.list('/episodes')).toHaveLength(1);

    health.mockImplementation(() => true);
    await clock.jump();
    await clock.pass(SECOND);
    expect(await world.agent('a')).toMatchObject({ state: 'online', status: 'ERROR', episode: null });
  });

  it('lets the first beat go, so that a worker that starts stuck enrols and pages', async () => {
    const { world, url } = await setUp();
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const { clock, codes } = startAgent({ url, key, id: 'b', health: () => false }, world);
    await clock.pass(2 * MINUTE);
    expect([await world.list('/episodes'), codes()]).toMatchObject([[{ agentId: 'b' }], ['unhealthy']]);
  });

  it.each([
    ['is about to fail', () => false, 0],
    ['has failed', () => false, 10 * SECOND],
    ['hangs', () => new Promise<boolean>(() => {}), 10 * SECOND],
  ])('does not hold back the last status when it %s', async (_how, health, elapsedMs) => {
    const { world, token, url } = await setUp();
    const { clock, setStatus, close } = startAgent({ url, token, status: 'RUNNING', health });
    await clock.rest();
    await clock.jump(elapsedMs);
    await yieldToIo();
    setStatus('ERROR');
    const closed = close();
    await yieldToIo();
    await Promise.all([closed, clock.jump(50)]);
    expect(await world.agent('a')).toMatchObject({ status: 'ERROR' });
  });
});

it('leaves a run open with a heartbeat over HTTP, as it does on a socket', async () => {
  const world = await startWorld('sqlite');
  const { token } = await world.api('POST', '/agents', { id: 'a', keywords: { success: 'OK' } });
  await world.ping(`${token}/start`);
  const target = { server: new URL(world.server.url), secret: token, create: false, answerTimeoutMs: 1000 };
  await ping(target, {}, new AbortController().signal);
  expect(await world.agent('a')).toMatchObject({
    state: 'online',
    runningSince: expect.any(String),
    ignored: [],
  });
});

describe('trouble', () => {
  it('reports a refused token once, without the token, and asks again only each interval', async () => {
    const { url } = await setUp();
    const relay = await startRelay(url);
    const { clock, errors } = startAgent({ url: relay.url, token: 'sha_hunter2' });
    await clock.pass(MINUTE);
    expect(errors).toMatchObject([{ code: 'refused', message: expect.stringContaining('token is unknown') }]);
    expect(inspect(errors)).not.toContain('hunter2');
    expect(relay.connections).toBe(12);
  });

  it('enrols, and does not bring back an agent that was removed', async () => {
    const { world, url } = await setUp();
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const [id, name, labels] = ['é/1?#% +', 'A & B', { zone: 'b=c&d' }];
    const { clock, codes } = startAgent({ url, key, id, name, labels });
    await clock.rest();
    expect(await world.agent(id)).toMatchObject({ state: 'online', name, labels });
    await world.api('DELETE', `/agents/${encodeURIComponent(id)}`);
    await clock.pass(MINUTE);
    expect([codes(), clock.untilNext]).toEqual([['refused'], Infinity]);
    expect(await world.list('/agents')).toMatchObject([{ id: 'a' }]);
  });

  it.each([
    [{ id: 'a' }, 'this key did not enrol it'],
    [{ id: 'b', name: 'x'.repeat(201) }, 'name: must be at most 200'],
  ])("passes on the server's reason for refusing an enrolment (%#)", async (fields, reason) => {
    const { world, url } = await setUp();
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const { clock, errors } = startAgent({ url, key, ...fields });
    await clock.pass(SECOND);
    expect(errors).toMatchObject([{ code: 'refused', message: expect.stringContaining(reason) }]);
  });

  it.each([200, 404, 502])("takes another server's %i for neither a beat nor a refusal", async (status) => {
    const other = await startReceiver();
    other.respond = ({ path }, response) => response.writeHead(status).end(JSON.stringify({ detail: path }));
    const { clock, errors } = startAgent({
      url: other.url.replace('//', '//me:hunter2@'),
      token: 'sha_hunter2',
    });
    await clock.pass(SECOND);
    expect(errors).toMatchObject([
      { code: 'unreachable', message: expect.stringContaining(`HTTP ${status}`) },
    ]);
    expect(inspect(errors)).not.toContain('hunter2');
  });

  it.each([() => JSON.parse('{'), () => Promise.reject(new Error('no'))])(
    'outlives an onError that fails (%#)',
    async (fail) => {
      const { world, token, url } = await setUp();
      const relay = await startRelay(`http://127.0.0.1:${await freePort()}`);
      const onError = vi.fn(fail);
      const { clock } = startAgent({ url: relay.url, token, onError });
      await clock.pass(SECOND);
      relay.to = url;
      await clock.pass(10 * SECOND);
      expect(onError).toHaveBeenCalledOnce();
      expect(await world.agent('a')).toMatchObject({ state: 'online' });
    },
  );
});
