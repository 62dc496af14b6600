import { describe, expect, it } from 'vitest';
import { matchesPattern } from '../../src/automation/rule.js';
import { signWebhook } from '../../src/delivery/channels/webhook.js';
import { HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES, failWrites } from '../helpers/databases.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld, type World } from '../helpers/world.js';

function addRule(world: World, fields = {}) {
  return world.api('POST', '/rules', {
    name: 'tell',
    trigger: 'worker.offline',
    actions: [{ type: 'notify' }],
    ...fields,
  });
}

async function outcomes(world: World, rule: { id: string }) {
  return (await world.list(`/rules/${rule.id}/firings`))
    .map((firing) => `${firing.agentId} ${firing.outcome}`)
    .toReversed();
}

async function bell(world: World, event: string) {
  return (await world.list('/notifications'))
    .filter((item) => item.event === event)
    .map((item) => item.title);
}

/** Leaves the agent `a` down, and held by a pool that has its minimum. */
async function pooledOutage(world: World) {
  const pool = await world.api('POST', '/pools', { name: 'p', selector: {}, minCount: 1 });
  await world.liveAgent('b', { timeoutSeconds: 3600 });
  const token = await world.liveAgent('a');
  await world.run();
  await world.run(91 * SECOND);
  return { pool, token };
}

it.each([
  ['web-1', 'web-*', true],
  ['web-1', 'web', false],
  ['a.b', 'a?b', false],
  ['eu-web-1', '*web*1', true],
  ['aba', 'ab*ba', false],
  ['a'.repeat(200), `${'*a'.repeat(99)}b`, false],
])('matches the name %s against %s', (name, pattern, expected) => {
  expect(matchesPattern(name, pattern)).toBe(expected);
});

describe.each(ENGINES)('rules on %s', (engine) => {
  it('fires once for each matching outage and recovery, while every channel is down', async () => {
    const world = await startWorld(engine);
    const other = await world.addReplica();
    (await world.webhook()).respond = answering(503);
    const down = await addRule(world, { conditions: { name: 'web-*', labels: { zone: 'b' } } });
    await addRule(world, { name: 'cheer', trigger: 'worker.online' });
    const token = await world.liveAgent('web-1', { labels: { zone: 'b' } });
    await world.liveAgent('web-2', { labels: { zone: 'a' } });
    await world.liveAgent('db-1', { labels: { zone: 'b' } });
    await world.pass(91 * SECOND);
    await Promise.all([world.run(), other.run()]);
    await world.ping(token);
    await world.run();
    expect(await bell(world, 'rule.notify')).toEqual(['cheer: web-1 is back', 'tell: web-1 is down']);
    expect(await outcomes(world, down)).toEqual(['web-1 executed']);
    expect(await world.list(`/audit?action=rule.fired&target=${down.id}`)).toMatchObject([
      {
        details: { agentId: 'web-1', outcome: 'executed', actions: [{ type: 'notify', result: 'notified' }] },
      },
    ]);
  });

  it('says that a job failed, and not that it is down', async () => {
    const world = await startWorld(engine);
    await addRule(world, { trigger: 'job.failed' });
    await world.ping(`${await world.liveAgent('backup')}/fail`);
    await world.run();
    expect(await bell(world, 'rule.notify')).toEqual(['tell: backup failed']);
  });

  it('starts a webhook rule in dry-run, and signs its calls once it is live', async () => {
    const world = await startWorld(engine);
    const remedy = await startReceiver();
    const rule = await addRule(world, { actions: [{ type: 'webhook', url: `${remedy.url}/hunter2` }] });
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    expect([rule.dryRun, await outcomes(world, rule), remedy.requests]).toEqual([true, ['a dry_run'], []]);

    await world.api('PATCH', `/rules/${rule.id}`, { dryRun: false, actions: [{ type: 'webhook' }] });
    await world.liveAgent('b');
    await world.run(91 * SECOND);
    expect(remedy.events).toEqual(['worker.offline b']);
    const [{ headers, body }] = remedy.accepted;
    expect(headers['webhook-signature']).toBe(
      signWebhook(rule.secret, String(headers['webhook-id']), String(headers['webhook-timestamp']), body),
    );
    expect(await world.list('/channels')).toEqual([]);
    expect(JSON.stringify([await world.list('/rules'), await world.list('/audit')])).not.toMatch(
      /hunter2|whsec_/,
    );
    expect((await world.request('GET', '/metrics')).text).toContain(
      'rule_firings_total{project="default",outcome="executed"} 1',
    );
    const moved = await world.api('PATCH', `/rules/${rule.id}`, {
      actions: [{ type: 'webhook', url: remedy.url }],
    });
    expect(moved).toMatchObject({ dryRun: true });
  });

  it('withdraws a call that is still queued when its agent returns or the kill switch is thrown', async () => {
    const world = await startWorld(engine);
    const remedy = await startReceiver();
    remedy.respond = answering(503);
    await addRule(world, { actions: [{ type: 'webhook', url: remedy.url }], dryRun: false });
    const token = await world.liveAgent('returns');
    await world.liveAgent('stays');
    await world.run(91 * SECOND);
    await world.ping(token);
    await world.run();
    expect(await world.list('/deliveries')).toMatchObject([{ agentId: 'stays' }]);
    await world.api('PUT', '/automation', { enabled: false });
    remedy.respond = answering(200);
    await world.run(MINUTE);
    expect(remedy.accepted).toEqual([]);
  });

  it("hears the end of a pool member's outage, though a silence began after its opening", async () => {
    const world = await startWorld(engine);
    await addRule(world);
    await addRule(world, { name: 'cheer', trigger: 'worker.online' });
    const { token } = await pooledOutage(world);
    await world.api('POST', '/silences', { selector: {}, reason: 'work', durationSeconds: 3600 });
    await world.run(2 * MINUTE);
    await world.ping(token);
    await world.run();
    expect(await bell(world, 'rule.notify')).toEqual(['cheer: a is back', 'tell: a is down']);
  });

  it('does not fire for an outage from under the kill switch when its pool lets go of it', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const rule = await addRule(world);
    await world.api('PUT', '/automation', { enabled: false });
    const { pool } = await pooledOutage(world);
    await world.api('PUT', '/automation', { enabled: true });
    await world.api('DELETE', `/pools/${pool.id}`);
    await world.run(2 * MINUTE);
    expect([hook.events, await outcomes(world, rule)]).toEqual([['agent.offline a'], []]);
  });

  it('records retry and cancel as no_target, and points to notify', async () => {
    const world = await startWorld(engine);
    const rule = await addRule(world, { actions: [{ type: 'retry' }, { type: 'cancel' }] });
    expect(rule.warnings).toEqual([
      expect.stringContaining('Use notify'),
      expect.stringContaining('Use notify'),
    ]);
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    expect(await outcomes(world, rule)).toEqual(['a no_target']);
  });

  it('does nothing under the kill switch, even afterwards, while subscriptions deliver', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const rule = await addRule(world);
    await world.api('PUT', '/automation', { enabled: false });
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    await world.api('PUT', '/automation', { enabled: true });
    await world.run();
    expect([await outcomes(world, rule), hook.events]).toEqual([[], ['agent.offline a']]);
  });

  it('retries a rule that throws, undoing no other rule and no page, and records it if it never works', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const [bad, good] = [await addRule(world, { name: 'bad' }), await addRule(world, { name: 'good' })];
    const fix = await failWrites(world.db, 'insert', 'stillhere_bell', `new.notice like '%bad:%'`);
    await world.liveAgent('a');
    await world.run(91 * SECOND);
    expect([await outcomes(world, bad), await outcomes(world, good), hook.events]).toEqual([
      [],
      ['a executed'],
      ['agent.offline a'],
    ]);
    await world.liveAgent('b');
    for (let rounds = 0; rounds < 9; rounds++) await world.run(30 * SECOND);
    await fix();
    await world.run(30 * SECOND);
    expect(await outcomes(world, bad)).toEqual(['a failed', 'b executed']);
    expect(await world.list('/audit?action=agent.offline_detected')).toHaveLength(2);
  });

  it('trips one breaker for all replicas after 100 firings, says so once, and closes by itself or by reset', async () => {
    const world = await startWorld(engine);
    const other = await world.addReplica();
    const hook = await world.webhook('ops', { events: ['rule.tripped'] });
    const rule = await addRule(world);
    await world.liveFleet('w', 130);
    await world.pass(91 * SECOND);
    await Promise.all([world.run(), other.run()]);
    await world.run();
    expect(await bell(world, 'rule.notify')).toHaveLength(100);
    expect((await outcomes(world, rule)).filter((outcome) => outcome.endsWith('breaker_open'))).toHaveLength(
      30,
    );
    expect(await bell(world, 'rule.tripped')).toHaveLength(1);
    expect(hook.accepted.map(({ json }) => json.type)).toEqual(['rule.tripped']);
    expect(await world.list('/audit?action=rule.breaker_tripped')).toHaveLength(1);

    await world.api('POST', `/rules/${rule.id}/reset`);
    await world.api('PATCH', `/rules/${rule.id}`, { breaker: { maxFirings: 1 } });
    await world.liveFleet('x', 2);
    await world.run(91 * SECOND);
    await world.run(HOUR);
    expect(await world.list('/rules')).toMatchObject([{ breaker: { trippedAt: null } }]);
    await world.liveAgent('y');
    await world.run(91 * SECOND);
    expect((await outcomes(world, rule)).slice(130)).toEqual([
      'x-0 executed',
      'x-1 breaker_open',
      'y executed',
    ]);
  });
});
