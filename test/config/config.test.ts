import { describe, expect, it } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES, failWrites } from '../helpers/databases.js';
import { P } from '../helpers/http.js';
import { startWorld, type World } from '../helpers/world.js';

const SIGNING = `whsec_${'hunter22'.repeat(4)}`;
const MAIL = { host: 'mail.example.com', from: 'a@example.com', to: 'b@example.com', username: 'u' };
const NIGHTLY = {
  name: 'nightly',
  selector: {},
  reason: 'Patching',
  schedule: { cron: '0 0 * * *' },
  duration: '30m',
};
const HOOK = { type: 'webhook', url: 'http://127.0.0.1:9/hunter2' };

const FILE = {
  agents: [
    { id: 'child', parent: 'gateway', labels: { zone: 'b' }, timeout: '90s', grace: 0.0004, stable: '5m' },
    { id: 'gateway', name: 'Gateway', token: 'hunter2-hunter2', endpoint: 'https://u:hunter2@example.com' },
    {
      id: 'job',
      schedule: { cron: '30 2 * * *' },
      postOnly: true,
      waitForFirstRun: true,
      metadata: { b: 1, a: [null] },
    },
  ],
  pools: [
    {
      name: 'b',
      selector: { zone: 'b' },
      minShare: 0.5,
      expected: 4,
      grace: '2m',
      stable: '2m',
      pageMembers: true,
    },
  ],
  channels: [
    { name: 'hook', type: 'webhook', config: { url: HOOK.url } },
    { name: 'signed', type: 'webhook', config: { url: HOOK.url, secret: SIGNING } },
    { name: 'mail', type: 'email', config: { ...MAIL, password: 'hunter2', port: '25' } },
    { name: 'push', type: 'ntfy', config: { topic: 'hunter2', url: 'https://u:hunter2@example.com' } },
  ],
  subscriptions: [{ channel: 'hook', events: ['agent.online', 'agent.offline'], remind: '1h' }],
  rules: [
    { name: 'restart', trigger: 'worker.offline', actions: [HOOK], breaker: { window: '10m' } },
    { name: 'tell', trigger: 'job.failed', actions: [{ type: 'notify' }], enabled: false },
  ],
  silences: [NIGHTLY],
};

const apply = async (world: World, file: object, query = '') =>
  (await world.api('POST', `/config?${query}`, file)).changes;
const summary = async (world: World, file: object, query = '') =>
  (await apply(world, file, query)).map(({ action, kind, name }) => `${action} ${kind} ${name}`);
const faults = async (world: World, file: object, query = '') =>
  (await world.request('POST', `${P}/config?${query}`, file)).json.detail.split('\n');

describe.each(ENGINES)('config as code on %s', (engine) => {
  it('previews, applies once, round-trips, and shows only the secrets that it made', async () => {
    const world = await startWorld(engine);
    const preview = await apply(world, FILE, 'dryRun=true');
    expect(await world.list('/agents')).toEqual([]);
    const changes = await apply(world, FILE);
    expect(changes).toMatchObject(preview);
    expect(changes.filter(({ token, secret }) => token ?? secret).map(({ name }) => name)).toEqual([
      'child',
      'job',
      'hook',
      'restart',
    ]);
    expect((await world.ping(changes[0].token)).status).toBe(200);
    expect((await world.ping('hunter2-hunter2')).status).toBe(200);
    expect(await world.list('/agents?label=zone=b')).toMatchObject([
      { id: 'child', parent: 'gateway', timeoutSeconds: 90 },
    ]);
    expect(await world.list('/rules')).toMatchObject([
      { dryRun: true, breaker: { windowSeconds: 600 } },
      { dryRun: false },
    ]);

    const audit = await world.list('/audit');
    expect(audit.filter(({ actor }) => actor === 'admin-token')).toHaveLength(changes.length + 1);
    const exported = await world.api('GET', '/config');
    expect(await world.list('/pools')).toMatchObject([{ stableSeconds: 120, effective: { expected: 4 } }]);
    expect(exported.pools).toMatchObject([{ expected: 4, stable: '2m' }]);
    expect(exported.agents[2]).toMatchObject({ id: 'job', waitForFirstRun: true });
    expect(JSON.stringify([changes, audit, exported])).not.toContain('hunter2');
    expect(await apply(world, FILE, 'prune=true')).toEqual([]);
    expect(await apply(world, exported, 'prune=true')).toEqual([]);
    expect(await world.list('/audit')).toEqual(audit);
    expect((await world.request('POST', '/api/v1/audit/verify')).json.ok).toBe(true);
  });

  it('resets what is left out, keeps secrets and status, and swaps a parent with its child', async () => {
    const world = await startWorld(engine);
    await apply(world, FILE);
    await world.api('PATCH', '/agents/child', { status: 'SUSPENDED' });
    const next = {
      agents: [{ id: 'gateway', parent: 'child' }, { id: 'child' }],
      pools: [{ name: 'b', selector: {}, minCount: 2 }],
      channels: [{ name: 'mail', type: 'email', config: { ...MAIL, port: 25, to: 'c@example.com' } }],
      subscriptions: [{ channel: 'hook' }],
      rules: [{ name: 'restart', trigger: 'worker.offline', actions: [{ type: 'webhook' }], dryRun: false }],
    };
    expect((await apply(world, next)).find(({ name }) => name === 'mail').fields).toEqual([
      { field: 'config.to', from: 'b@example.com', to: 'c@example.com' },
    ]);
    expect(await world.agent('child')).toMatchObject({
      parent: null,
      timeoutSeconds: null,
      status: 'SUSPENDED',
      state: 'new',
    });
    expect(await world.list('/pools')).toMatchObject([{ expected: null, stableSeconds: null }]);
    expect(await world.agent('gateway')).toMatchObject({ parent: 'child', name: 'gateway' });
    expect(await world.list('/agents?label=zone=b')).toEqual([]);
    expect(await apply(world, next)).toEqual([]);
    // Going back shows a hidden change only where a secret was lost.
    expect(JSON.stringify(await apply(world, FILE))).not.toContain('(hidden)');
  });

  it('neither restarts a deadline nor pages again', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const token = await world.liveAgent('a');
    await world.run(80 * SECOND);
    await apply(world, { agents: [{ id: 'a', timeout: '31s', token: 'a-second-token' }] });
    await world.run(12 * SECOND);
    expect(hook.events).toEqual(['agent.offline a']);
    await apply(world, { agents: [{ id: 'a', timeout: '20s' }] });
    await world.run(5 * MINUTE);
    expect([(await world.ping(token)).status, (await world.ping('a-second-token')).status]).toEqual([
      200, 200,
    ]);
    await world.run();
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
  });

  it('prunes only the sections given, and spares enrolled agents and one-off silences', async () => {
    const world = await startWorld(engine);
    await apply(world, FILE);
    await world.liveFleet('enrolled', 1);
    await world.api('POST', '/silences', { selector: {}, reason: 'Now', durationSeconds: 60 });
    const file = {
      agents: [{ id: 'renamed', token: 'hunter2-hunter2' }],
      channels: FILE.channels.slice(1),
      silences: [],
    };
    expect(await summary(world, file, 'prune=true')).toEqual([
      'create agent renamed',
      'delete agent child',
      'delete agent gateway',
      'delete agent job',
      'delete channel hook',
      'delete subscription hook (agent.offline, agent.online)',
      'delete silence nightly',
    ]);
    expect((await world.list('/agents')).map(({ id }) => id)).toEqual(['enrolled-0', 'renamed']);
    expect(await summary(world, { ...file, pools: [], rules: [] }, 'prune=true')).toEqual([
      'delete rule restart',
      'delete rule tell',
      'delete pool b',
    ]);
    expect(await world.api('GET', '/config')).toMatchObject({
      agents: [{ id: 'renamed' }],
      pools: [],
      rules: [],
      silences: [],
    });
  });

  it.each([
    ['changed', [{ ...NIGHTLY, schedule: { cron: '0 12 * * *' } }]],
    ['pruned', []],
  ])('lets the running occurrence of a %s silence finish', async (_how, silences) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveAgent('a');
    await apply(world, { silences: [NIGHTLY] });
    await world.run(5 * MINUTE);
    expect(await apply(world, { silences }, 'prune=true')).toHaveLength(1);
    expect(await apply(world, { silences }, 'prune=true')).toEqual([]);
    await world.run(26 * MINUTE);
    expect(hook.events).toEqual([]);
    await world.run(MINUTE);
    expect(hook.events).toEqual(['agent.offline a']);
    expect(await world.list('/silences')).toHaveLength(silences.length);
  });

  it('exports an added agent that a key sends heartbeats for, and prunes none that a key does', async () => {
    const world = await startWorld(engine);
    await world.liveFleet('enrolled', 2);
    const [{ id: enrolmentKeyId }] = await world.list('/enrolment-keys');
    await world.api('POST', '/agents', { id: 'added', enrolmentKeyId });
    expect((await world.api('GET', '/config')).agents).toEqual([{ id: 'added' }]);
    await world.api('POST', '/agents/enrolled-0/tokens', {});
    expect(await summary(world, { agents: [] }, 'prune=true')).toEqual([]);
  });

  it('changes nothing if the last write fails', async () => {
    const world = await startWorld(engine);
    const before = await world.api('GET', '/config');
    await failWrites(world.db, 'insert', 'stillhere_audit');
    expect((await world.request('POST', `${P}/config`, FILE)).status).toBe(500);
    expect(await world.api('GET', '/config')).toEqual(before);
  });

  it('ends up as one file or the other when two are applied at once', async () => {
    const world = await startWorld(engine);
    const files = ['a', 'b'].map((prefix) => ({
      agents: Array.from({ length: 1100 }, (_value, at) => ({ id: `${prefix}${at}` })),
    }));
    // One replica gives each file its turn.
    const other = await world.addReplica();
    await Promise.all(files.map((file, at) => apply(at === 0 ? world : other, file, 'prune=true')));
    const { agents } = await world.api('GET', '/config');
    expect(agents).toHaveLength(1100);
    expect(new Set(agents.map(({ id }) => id[0])).size).toBe(1);
  });
});

it('round-trips twins and nameless silences, and accepts a silence whose end has passed', async () => {
  const world = await startWorld('sqlite');
  const { channelId } = await world.webhook();
  await world.api('POST', '/subscriptions', { channelId, severity: 'warning' });
  const silence = { selector: {}, reason: 'r', schedule: { cron: '* * * * *' }, durationSeconds: 600 };
  for (const extra of [{}, { name: 'twin' }, { name: 'twin', endsAt: '2030-01-01T01:05:00+01:00' }])
    await world.api('POST', '/silences', { ...silence, ...extra });
  expect(await apply(world, await world.api('GET', '/config'), 'prune=true')).toEqual([]);

  const ending = {
    silences: [{ ...NIGHTLY, startsAt: '2030-01-01T00:00:01Z', endsAt: '2030-01-02T00:10:00Z' }],
  };
  expect(await apply(world, ending, 'prune=true')).toHaveLength(3);
  for (const waitMs of [0, DAY + MINUTE, DAY]) {
    await world.pass(waitMs);
    expect(await apply(world, ending, 'prune=true')).toEqual([]);
  }
});

it('names every fault at once', async () => {
  const world = await startWorld('sqlite');
  await apply(world, FILE);
  const file = {
    agents: [
      { id: 'a', parent: 'b', token: 'hunter2-hunter2' },
      { id: 'b', parent: 'a' },
      { id: 'b' },
      { id: 7, timeout: 'soon', status: 'RUNNING' },
      { id: 'c', parent: 'nobody' },
    ],
    channels: [
      { name: 'mail', type: 'email', config: { ...MAIL, host: 'elsewhere.example.com' } },
      { name: 'hook', type: 'slack' },
      { name: 'new', type: 'slack' },
    ],
    subscriptions: [{ channel: 'new' }, { channel: 'none' }],
    rules: [{ name: 'r', trigger: 'worker.offline', actions: [{ type: 'webhook' }] }],
    silences: [{ ...NIGHTLY, duration: undefined }],
    pools: [{ name: 'p', selector: {} }],
  };
  expect(await faults(world, file)).toEqual([
    'agents[2]: "b" is already listed, as agents[1]',
    'agents[3].id: must be text; put a number, true or false in quotes',
    'agents[3].timeout: must be a duration, such as 90s, 5m, 1h 30m or 2 days',
    expect.stringMatching(/^agents\[3\]\.status: is not a field here; the fields are id, name, /),
    'agents[4].parent: there would be no agent "nobody"',
    'agents[0].parent: would make the agent its own ancestor',
    'agents[1].parent: would make the agent its own ancestor',
    'agents[0].token: is already in use',
    'channels[0].config.password: must be given again, or null, when the address changes',
    'channels[1].type: cannot change from webhook; give the new channel a new name',
    'channels[2].config.url: is required',
    'subscriptions[1].channel: there would be no channel "none"',
    'rules[0].actions[0].url: is required for a new webhook',
    'silences[0].duration: must be a duration, such as 90s, 5m, 1h 30m or 2 days (in "nightly")',
    'pools[0].minCount: give it, minShare or both',
  ]);
  expect(await faults(world, { agents: null }, 'prune=true')).toEqual([
    'agents: must be a list; an empty one is []',
  ]);
  expect(await faults(world, { agents: [FILE.agents[0]] }, 'prune=true')).toEqual([
    'agents[0].parent: there would be no agent "gateway"',
  ]);
  expect(await faults(world, {}, 'dry-run=true')).toEqual([expect.stringContaining('dry-run')]);
});
