import { spawnSync } from 'node:child_process';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { ADMIN_TOKEN, bearer, P } from '../helpers/http.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { answering } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

const manyLabels = Object.fromEntries(Array.from({ length: 65 }, (_value, at) => [`l${at}`, 'x']));

const BAD_AGENTS: [unknown, number, RegExp][] = [
  ['{"id":', 400, /body: is not valid JSON/],
  [[], 400, /^body: .*expected object/],
  [{}, 400, /^id: /],
  [{ id: 7 }, 400, /^id: .*expected string/],
  [{ id: 'a\0' }, 400, /^id: .*NUL/],
  [{ id: 'a', name: '\ud800' }, 400, /^name: must be valid Unicode/],
  [{ id: 'a', name: 'x'.repeat(201) }, 400, /^name: .*200/],
  [{ id: 'a', labels: manyLabels }, 400, /^labels: .*64/],
  [{ id: 'a', labels: { zone: 1 } }, 400, /^labels\.zone: /],
  [{ id: 'a', labels: { 'a\0': 'b' } }, 400, /^labels.*NUL/],
  [{ id: 'a', metadata: { deep: ['\0'] } }, 400, /^metadata: .*NUL/],
  [`{"id":"a","metadata":{"a":${'['.repeat(16)}${']'.repeat(16)}}}`, 400, /^metadata: .*16 deep/],
  [`{"id":"a","metadata":{"a":${'['.repeat(100_000)}${']'.repeat(100_000)}}}`, 400, /^body: .*64 deep/],
  [{ id: 'a', timeoutSeconds: 0 }, 400, /^timeoutSeconds: /],
  [{ id: 'a', graceSeconds: 1e9 }, 400, /^graceSeconds: .*400 days/],
  [{ id: 'a', timeout: 5 }, 400, /Unrecognized key: "timeout"/],
  [{ id: 'a', name: 'x'.repeat(1_100_000) }, 413, /1048576 bytes/],
];

describe.each(ENGINES)('the API on %s', (engine) => {
  it('adds, changes, finds and removes an agent', async () => {
    const world = await startWorld(engine);
    const fields = {
      id: 'näme/1 %',
      type: 'gpu',
      labels: { zone: 'a' },
      capabilities: ['ocr'],
      metadata: { n: [1] },
      timeoutSeconds: 5,
    };
    const created = await world.request('POST', `${P}/agents`, fields);
    expect(created).toMatchObject({ status: 201, json: { ...fields, name: fields.id, state: 'new' } });
    expect(created.json.pingUrl).toBe(`${world.server.url}/ping/${created.json.token}`);
    expect((await world.request('POST', `${P}/agents`, fields)).status).toBe(409);

    const path = `/agents/${encodeURIComponent(fields.id)}`;
    const changed = await world.api('PATCH', path, { labels: { zone: 'b' }, timeoutSeconds: null });
    expect(changed).toMatchObject({
      type: 'gpu',
      state: 'new',
      timeoutSeconds: null,
      effective: { timeoutSeconds: 30 },
    });
    expect(changed).not.toHaveProperty('token');
    expect(await world.list('/agents?label=zone=a')).toEqual([]);
    expect(await world.list('/agents?label=zone=b&type=gpu&state=new')).toHaveLength(1);

    await world.api('DELETE', path);
    expect((await world.request('GET', P + path)).status).toBe(404);
    expect((await world.ping(created.json.token)).status).toBe(404);
  });

  it('pages through a list in order, and filters by state', async () => {
    const world = await startWorld(engine);
    const beat = await world.liveFleet('w', 7);
    await world.pass(40 * SECOND);
    await beat(0, 2);
    const pages: string[][] = [];
    for (let cursor = ''; cursor !== null;) {
      const page = await world.api('GET', `/agents?state=offline&limit=2&cursor=${cursor}`);
      pages.push(page.items.map((agent) => agent.id));
      cursor = page.nextCursor;
    }
    expect(pages).toEqual([['w-2', 'w-3'], ['w-4', 'w-5'], ['w-6']]);
    for (const query of ['limit=1001', 'limit=x', 'cursor=%25', 'cursor=AA', 'label=zone']) {
      expect((await world.request('GET', `${P}/agents?${query}`)).json.detail).toMatch(
        new RegExp(`^${query.split('=')[0]}: `),
      );
    }
  });

  it('keeps projects apart', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const other = '/api/v1/projects/other';
    expect((await world.request('GET', `${other}/agents`)).status).toBe(404);
    await world.request('POST', '/api/v1/projects', { id: 'other' });
    await world.ping((await world.request('POST', `${other}/agents`, { id: 'a' })).json.token);
    await world.run(91 * SECOND);
    expect((await world.request('GET', `${other}/episodes`)).json.items).toHaveLength(1);
    expect([await world.list('/agents'), await world.list('/episodes'), hook.requests]).toEqual([[], [], []]);
    expect(
      (await world.request('POST', `${other}/subscriptions`, { channelId: hook.channelId })).status,
    ).toBe(404);
  });

  it('answers bad input with a problem that names the field or limit, and stores nothing', async () => {
    const world = await startWorld(engine);
    for (const [body, status, detail] of BAD_AGENTS) {
      expect(await world.request('POST', `${P}/agents`, body)).toMatchObject({
        status,
        headers: { 'content-type': expect.stringContaining('application/problem+json') },
        json: { status, detail: expect.stringMatching(detail) },
      });
    }
    const form = { ...bearer(ADMIN_TOKEN), 'content-type': 'application/x-www-form-urlencoded' };
    expect((await world.request('POST', `${P}/agents`, '{"id":"a"}', form)).json.detail).toMatch(
      /Content-Type/,
    );
    for (const path of [
      `${P}/agents/%00`,
      `${P}/agents/%zz`,
      '/api/v1/projects/%00/agents',
      `${P}/audit?action=%00`,
    ]) {
      expect((await world.request('GET', path)).json).toMatchObject({ status: 400 });
    }
    expect(await world.list('/agents')).toEqual([]);
  });

  it.skipIf(lacks('promtool'))('has metrics that promtool accepts, with no series per agent', async () => {
    const world = await startWorld(engine, { metricsPrefix: 'z4j' });
    (await world.webhook()).respond = answering(500);
    await world.liveFleet('worker', 3);
    await world.run(91 * SECOND);
    await world.liveAgent('worker-alive');
    await world.pass(5 * SECOND);
    const metrics = (await world.request('GET', '/metrics')).text;
    expect(metrics.split('\n')).toEqual(
      expect.arrayContaining([
        'z4j_agents_offline_detected_total{project="default"} 3',
        'z4j_agents{project="default",state="offline"} 3',
        'z4j_agents{project="default",state="online"} 1',
        'z4j_heartbeats_total{outcome="stored"} 4',
        'z4j_sweep_duration_seconds_count 1',
        'z4j_oldest_pending_delivery_age_seconds 5',
      ]),
    );
    expect(metrics).not.toContain('worker');
    const check = spawnSync(requireProgram('promtool'), ['check', 'metrics'], {
      input: metrics,
      encoding: 'utf8',
    });
    expect([check.status, check.stderr]).toEqual([0, '']);
  });
});

it('describes its routes, with the limits that validate them', async () => {
  const world = await startWorld('sqlite');
  const { paths } = (await world.request('GET', '/api/v1/openapi.json', undefined, {})).json;
  const { schema } = paths['/api/v1/projects/{project}/agents'].post.requestBody.content['application/json'];
  expect(schema).toMatchObject({
    required: ['id'],
    properties: { name: { maxLength: 200 }, labels: { type: 'object' } },
  });
});

it('serves under a sub-path, whether or not the proxy strips it', async () => {
  const world = await startWorld('sqlite', { publicUrl: 'https://example.com/ops/stillhere' });
  const { token, pingUrl } = await world.api('POST', '/agents', { id: 'a' });
  expect(pingUrl).toBe(`https://example.com/ops/stillhere/ping/${token}`);
  expect((await world.request('GET', `/ops/stillhere/ping/${token}`)).status).toBe(200);
  expect((await world.ping(token)).status).toBe(200);
});

it("serves a client that offers an upgrade to HTTP/2, as Java's does", async () => {
  const world = await startWorld('sqlite');
  const headers = {
    ...bearer(ADMIN_TOKEN),
    connection: 'Upgrade',
    upgrade: 'h2c',
    'content-type': 'application/json',
  };
  const body = await new Promise<string>((resolve) => {
    request(`${world.server.url}${P}/agents`, { method: 'POST', headers, agent: false }, (response) =>
      resolve(text(response)),
    ).end('{"id":"a"}');
  });
  expect(JSON.parse(body)).toMatchObject({ id: 'a' });
});
