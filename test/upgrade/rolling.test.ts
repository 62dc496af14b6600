import { describe, expect, it } from 'vitest';
import { call } from '../helpers/http.js';
import { lacks } from '../helpers/programs/installed.js';
import { CLI, cli } from '../helpers/programs/processes.js';
import { lacksRelease, release } from './release.js';
import { releasedAgents, WAYS, type Way } from './released-agents.js';
import { type Replica, twoReplicas } from './replicas.js';
import { actionsByKey, episodeIds, eventsByAgent } from './told.js';

/** Six missed heartbeats, so that a busy machine does not make a living agent silent. */
const THRESHOLDS = {
  STILLHERE_AGENT_OFFLINE_TIMEOUT_SECONDS: '4.5',
  STILLHERE_AGENT_OFFLINE_ALERT_GRACE_SECONDS: '4.5',
};
const DOWN_AND_BACK = ['agent.offline', 'agent.online'];
const PATIENT = { timeout: 60_000, interval: 100 };

const incidentsOf = ({ accepted }) => Object.values(actionsByKey(accepted));

describe.skipIf(lacksRelease() || lacks('initdb', 'nginx'))('a rolling upgrade on postgres', () => {
  it('pages each death once and nothing else, while agents on the release beat', {
    timeout: 240_000,
  }, async () => {
    const { cli: oldCli } = await release();
    const { replicas, databaseUrl, env } = await twoReplicas(THRESHOLDS);
    const [first, second] = replicas;
    await Promise.all(replicas.map((replica) => replica.start(oldCli)));
    const ops = await first.webhook();
    const everyone = await first.pager('everyone');
    const agents = await releasedAgents(replicas, databaseUrl);

    // A pager of its own keeps each death apart from the others of its incident.
    const victim = async (id: string, way: Way) => ({
      ...(await agents.add(id, way)),
      pager: await first.pager(id, { agent: id }),
    });
    const oneOfEach = (name: string) => Promise.all(WAYS.map((way) => victim(`${name}-${way}`, way)));
    const [inOld, inMixed, inNew] = [
      await oneOfEach('old'),
      await oneOfEach('mixed'),
      await oneOfEach('new'),
    ];
    const [throughFirst, throughBoth] = [
      await victim('through-first', 'http'),
      await victim('through-both', 'socket'),
    ];
    const [atFirst, atSecond] = [await victim('at-first', 'socket'), await victim('at-second', 'library')];
    const victims = [...inOld, ...inMixed, ...inNew, throughFirst, throughBoth, atFirst, atSecond];
    const steady = await Promise.all(
      [...WAYS, ...WAYS].map((way, at) => agents.add(`steady-${way}-${at}`, way)),
    );

    type Victims = typeof victims;
    const allHeardSince = async (time: number) => {
      const heard = async () =>
        (await first.api('GET', '/agents')).items.filter(
          ({ state, lastSeen }) => state === 'online' && Date.parse(lastSeen) > time,
        );
      await expect.poll(heard, PATIENT).toHaveLength(victims.length + steady.length);
    };
    const untilTold = async (some: Victims, event: string, action: string) => {
      const untold = () =>
        some.filter(
          ({ id, pager }) =>
            !ops.events.includes(`${event} ${id}`) || !incidentsOf(pager).flat().includes(action),
        );
      await expect.poll(() => untold().map(({ id }) => `${event} ${id}`), PATIENT).toEqual([]);
    };
    const phase = async (dying: Victims, returning: Victims) => {
      await Promise.all(dying.map((agent) => agent.die()));
      await untilTold([...dying, ...returning], 'agent.offline', 'trigger');
      await Promise.all(returning.map((agent) => agent.start()));
      await untilTold(returning, 'agent.online', 'resolve');
    };
    const replace = async (replica: Replica, dying: Victims[number]) => {
      await dying.die();
      await replica.stop();
      await replica.start(CLI);
    };

    await Promise.all([...victims, ...steady].map((agent) => agent.start()));
    await allHeardSince(Date.now());
    await phase([...inOld, throughFirst, throughBoth], inOld);
    await replace(first, atFirst);
    await phase(inMixed, [...inMixed, throughFirst, atFirst]);
    await replace(second, atSecond);
    await phase(inNew, [...inNew, throughBoth, atSecond]);
    await allHeardSince(Date.now());
    const isClosed = () => incidentsOf(everyone).every((actions) => actions.at(-1) === 'resolve');
    await expect.poll(isClosed, PATIENT).toBe(true);
    await expect.poll(async () => (await first.api('GET', '/deliveries?status=pending')).items).toEqual([]);

    expect(eventsByAgent(ops.requests)).toEqual(
      Object.fromEntries(victims.map(({ id }) => [id, DOWN_AND_BACK])),
    );
    expect(episodeIds(ops.requests, 'agent.online')).toEqual(episodeIds(ops.requests, 'agent.offline'));
    for (const { id, pager } of victims) expect(incidentsOf(pager), id).toEqual([['trigger', 'resolve']]);
    const triggers = everyone.accepted.filter(({ json }) => json.payload).map(({ body }) => body);
    expect(triggers).toEqual([...new Set(triggers)]);
    expect(agents.errors()).not.toContain('refused');

    // The application opened its directory before the upgrade, and still reads and writes through it.
    const { registry, discovery } = agents.directory;
    await registry.register({ id: 'newcomer', status: 'STARTING', capabilities: ['ocr'] });
    expect(await second.api('GET', '/agents/newcomer')).toMatchObject({
      status: 'STARTING',
      capabilities: ['ocr'],
    });
    expect((await discovery.findByCapability('ocr')).items).toMatchObject([{ id: 'newcomer' }]);
    expect(await agents.directory.presence().getStatus('new-library')).toBe('RUNNING');
    await registry.unregister('newcomer');
    expect((await second.api('GET', '/agents?search=newcomer')).items).toEqual([]);
    expect(await cli(env, 'audit', 'verify')).toMatchObject({ code: 0 });
  });

  it('leaves an old replica either able to page alone or unready', { timeout: 120_000 }, async () => {
    const { replicas } = await twoReplicas();
    const [old, upgraded] = replicas;
    await old.start((await release()).cli);
    const [ops, pager] = [await old.webhook(), await old.pager('pager')];
    await upgraded.start(CLI);
    const { token } = await upgraded.api('POST', '/agents', { id: 'a', timeoutSeconds: 1, graceSeconds: 0 });
    await upgraded.stop();

    // A balancer may send it anything for as long as it is ready, so by then it must have done the whole job.
    const wasStored = (await call('GET', `${old.url}/ping/${token}`).catch(() => undefined))?.status === 200;
    const hasWorked = async () =>
      ops.accepted.length > 0 &&
      pager.accepted.length > 0 &&
      (await old.api('GET', '/episodes').catch(() => undefined))?.items.length === 1;
    await expect.poll(async () => (await hasWorked()) || !(await old.isReady()), PATIENT).toBe(true);

    // Either way a heartbeat that it acknowledged counts, and today's code closes what it opened.
    await upgraded.start(CLI);
    if (!wasStored) await call('GET', `${upgraded.url}/ping/${token}`);
    await expect
      .poll(() => [ops.events, incidentsOf(pager)], PATIENT)
      .toEqual([['agent.offline a'], [['trigger']]]);
    await upgraded.api('PATCH', '/agents/a', { timeoutSeconds: 3600 });
    await call('GET', `${upgraded.url}/ping/${token}`);
    await expect
      .poll(() => [ops.events, incidentsOf(pager)], PATIENT)
      .toEqual([['agent.offline a', 'agent.online a'], [['trigger', 'resolve']]]);
  });
});
