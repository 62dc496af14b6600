import { Webhook } from 'standardwebhooks';
import { describe, expect, it } from 'vitest';
import { HOUR, MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { answering, type Received } from '../helpers/receiver.js';
import { releasedInstallation } from './history.js';
import { LAB } from './people.js';
import { lacksRelease } from './release.js';
import { startReleasedWorld } from './released-world.js';
import { actionsByKey, episodeIds, eventsByAgent } from './told.js';

const DOWN = ['agent.offline'];
const DOWN_AND_BACK = ['agent.offline', 'agent.online'];
const OPEN = ['trigger'];
const CLOSED = ['trigger', 'resolve'];

const keyAndBody = ({ headers, body }: Received) => ({ key: headers['webhook-id'], body });

describe.skipIf(lacksRelease())('the work that the release left open', () => {
  it.each(ENGINES)('is finished once, under the keys that it had, on %s', async (engine) => {
    const released = await releasedInstallation(engine);
    const { old, heartbeats, jobs, pagers, chats, ops, lateHook, restartHook, notices, gone } = released;
    const incidents = (team: string) => Object.values(actionsByKey(pagers[team].accepted));
    const announced = ['db', 'cache', 'rack', 'edge', 'site', 'batch', 'jobs'];
    const waiting = [lateHook, pagers.late, restartHook];

    expect(announced.map((team) => incidents(team).map((actions) => actions.at(-1)))).toEqual(
      announced.map(() => OPEN),
    );
    expect(await old.list('/episodes?state=open')).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ agentId: 'patched', heldBy: 'silence' }),
        expect.objectContaining({ agentId: 'sensor', heldBy: 'parent' }),
        expect.objectContaining({ agentId: 'worker-1', heldBy: 'pool' }),
        expect.objectContaining({ agentId: 'late-4', heldBy: null }),
      ]),
    );
    const pending = await old.list(`/deliveries?status=pending&channelId=${lateHook.channelId}`);
    expect(pending.map(({ agentId, key }) => [agentId, key])).toEqual([
      ['late-3', null],
      ['late-3', null],
      ['late-2', null],
      ['late-1', expect.any(String)],
    ]);
    const refused = [...waiting, gone].map(({ requests }) => keyAndBody(requests[0]));
    const toldBefore = announced.map(incidents);
    const eventsBefore = eventsByAgent(ops.accepted);

    const world = await old.upgrade();
    released.mendReceivers();
    await heartbeats.live(world, 120);

    // The waiting pages go out, and nothing that was told is told again.
    const late = { 'late-1': DOWN, 'late-2': DOWN, 'late-3': DOWN_AND_BACK, 'late-4': DOWN };
    expect(eventsByAgent(lateHook.accepted)).toEqual(late);
    expect(eventsByAgent(ops.accepted)).toEqual({ ...eventsBefore, ...late, fading: DOWN });
    expect(incidents('late').toSorted((a, b) => a.length - b.length)).toEqual([OPEN, OPEN, OPEN, CLOSED]);
    expect(announced.map(incidents)).toEqual(toldBefore);
    // The call for late-3 was withdrawn when it returned.
    const restart = ['worker.offline'];
    expect(eventsByAgent(restartHook.accepted)).toEqual({
      'late-1': restart,
      'late-2': restart,
      'late-4': restart,
    });

    // A broken channel keeps its page until it is mended.
    expect(gone.requests).toHaveLength(1);
    gone.respond = answering(200);
    await world.request('POST', `${LAB}/channels/${gone.channelId}/test`);

    // The silence ends at 00:15, and then gives a fresh window.
    await heartbeats.live(world, 280);
    expect([incidents('patch'), eventsByAgent(ops.accepted).patched]).toEqual([[], undefined]);
    await heartbeats.live(world, 300);
    expect([incidents('patch'), eventsByAgent(ops.accepted).patched]).toEqual([[OPEN], DOWN]);

    // The timers that the release started have run out: a reminder's, a stable period's and a run's.
    expect(incidents('db')).toEqual([['trigger', 'trigger']]);
    expect(incidents('cache')).toEqual([OPEN]);
    expect(incidents('edge')).toEqual([CLOSED]);
    expect(await world.list('/episodes?agentId=report')).toMatchObject([{ reason: 'overrun' }]);

    heartbeats.resumeAll();
    for (const token of Object.values(jobs)) await world.request('POST', `/ping/${token}`, undefined, {});
    await heartbeats.live(world, 120);

    // One key for each pager means that the resolve came under the key that the release had used.
    const twice = ['trigger', 'trigger', 'resolve'];
    expect(Object.fromEntries(Object.keys(pagers).map((team) => [team, incidents(team)]))).toEqual({
      db: [twice],
      cache: [CLOSED],
      rack: [twice],
      edge: [CLOSED],
      patch: [CLOSED],
      site: [CLOSED],
      batch: [CLOSED],
      jobs: [CLOSED],
      late: [CLOSED, CLOSED, CLOSED, CLOSED],
    });
    const paged = [...Object.keys(eventsBefore), 'late-4', 'fading', 'patched', 'report'];
    expect(eventsByAgent(ops.accepted)).toEqual(Object.fromEntries(paged.map((id) => [id, DOWN_AND_BACK])));
    expect(episodeIds(ops.accepted, 'agent.online')).toEqual(episodeIds(ops.accepted, 'agent.offline'));
    expect(eventsByAgent(gone.accepted)).toEqual({ db: DOWN_AND_BACK });
    expect(chats[0].accepted.at(-1)?.body).toContain('db is back');
    expect(notices.accepted.filter(({ json }) => json.type === 'rule.tripped')).toHaveLength(1);
    expect(await world.list('/episodes?state=open')).toEqual([]);
    expect(await world.list('/deliveries?status=pending')).toEqual([]);

    // A message that was fixed before the upgrade arrived once, with its key and body.
    for (const [at, { accepted }] of [...waiting, gone].entries())
      expect(accepted.map(keyAndBody).filter(({ body }) => body === refused[at].body)).toEqual([refused[at]]);

    // The sealed settings still open: signatures verify, and each service takes a test at its secret address.
    for (const { accepted, secret } of [ops, lateHook, restartHook]) {
      for (const { body, headers } of accepted)
        expect(() => new Webhook(secret).verify(body, JSON.parse(JSON.stringify(headers)))).not.toThrow();
    }
    for (const { channelId } of chats)
      expect(await world.api('POST', `/channels/${channelId}/test`)).toMatchObject({ ok: true });
  });

  it.each(ENGINES)('counts a job that has never run from the upgrade, on %s', async (engine) => {
    const old = await startReleasedWorld(engine);
    const hook = await old.webhook();
    await old.api('POST', '/agents', { id: 'job', schedule: { cron: '0 * * * *' }, graceSeconds: 60 });
    await old.run(5.5 * HOUR);
    const world = await old.upgrade();
    await world.run(30 * MINUTE + 58 * SECOND);
    expect(hook.events).toEqual([]);
    await world.run(3 * SECOND);
    expect(await world.list('/episodes')).toMatchObject([
      { reason: 'missed_run', since: '2030-01-01T06:00:00.000Z' },
    ]);
    expect(hook.events).toEqual(['agent.offline job']);
  });

  it.each(ENGINES)("takes a pool's size from the members that were alive together, on %s", async (engine) => {
    const old = await startReleasedWorld(engine);
    const start = (pool: string, ids: string[]) =>
      Promise.all(ids.map((id) => old.liveAgent(`${pool}-${id}`, { labels: { pool } })));
    const living: string[] = [];
    for (const name of ['replaced', 'short']) {
      await old.api('POST', '/pools', { name, selector: { pool: name }, minShare: 0.8 });
      await start(name, ['a', 'b']);
      living.push(...(await start(name, ['c', 'd'])));
    }
    await old.run();
    await old.pass(2 * MINUTE);
    await start('replaced', ['e', 'f']);
    for (const token of living) await old.ping(token);
    await old.run();
    const world = await old.upgrade();
    await world.run();
    expect(await world.list('/pools')).toMatchObject([
      { name: 'replaced', state: 'healthy', effective: { expected: 4 } },
      { name: 'short', effective: { expected: 4 } },
    ]);
  });
});
