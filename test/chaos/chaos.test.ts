import { describe, expect, it, onTestFinished } from 'vitest';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { lacks } from '../helpers/programs/installed.js';
import * as faults from './faults.js';
import { accept, refuse } from './pager.js';
import { runScenario, type Scenario } from './run.js';
import { type Evidence, judge } from './verdict.js';

const oneOfEach: Scenario = {
  routes: ['proxy', 'pgbouncer', 'direct'],
  async faults(stage) {
    stage.pagers[2].behaviour = refuse(503);
    await faults.race(stage, 10, 2 * SECOND);
    stage.pagers[2].behaviour = accept;
    const killed = await faults.killMidSend(stage);
    await killed.replica.start();
    faults.goHalfOpen(stage, stage.replicas.slice(0, 1));
    await faults.restartInTurn(stage.replicas.slice(1));
    await faults.restartPostgres(stage, 0);
    await faults.freeze(stage, stage.replicas, stage.windowMs + SECOND);
  },
};

it.skipIf(lacks('initdb', 'pgbouncer'))(
  'pages exactly the agents that died, through one fault after another on three real replicas',
  { timeout: 5 * MINUTE },
  async () => {
    const scale = { agents: 100, timeoutSeconds: 3, graceSeconds: 1 };
    const result = await runScenario(oneOfEach, scale, (cleanUp) =>
      onTestFinished(async () => {
        await cleanUp();
      }),
    );
    expect(result.breaches).toEqual([]);
    expect(result.died).toBeGreaterThan(0);
    expect(result.repeats).toBeGreaterThan(0);
  },
);

describe('the verdict', () => {
  const episode = { id: 'e', agentId: 'a', lastSeen: 1000, openedAt: 5000, windowMs: 4000 };
  const send = (key: string, event: string) => {
    const body = JSON.stringify({ episodes: [{ id: 'e' }] });
    return { at: 0, key, body, event, episodes: JSON.parse(body).episodes, taken: true };
  };
  const [opening, end] = [send('k1', 'agent.offline'), send('k2', 'agent.online')];
  const sent = (...sends: (typeof opening)[]) => ({ pagers: [{ name: 'ops', sends }] });
  const sound: Evidence = {
    fleet: {
      acknowledged: new Map(),
      deaths: [{ agentId: 'a', from: 999, diedAt: 2000, to: 9000 }],
      stalls: [],
    },
    episodes: [episode],
    audited: ['agent.offline e', 'agent.online e'],
    crashes: 0,
    ...sent(opening, end),
  };
  const fleet = (changes: Partial<Evidence['fleet']>) => ({ fleet: { ...sound.fleet, ...changes } });

  it.each<[string, Partial<Evidence>]>([
    ['has no episode', { episodes: [] }],
    ['while it was alive', fleet({ deaths: [] })],
    ['already moved', fleet({ acknowledged: new Map([['a', [{ from: 4000, to: 4999 }]]]) })],
    ['before its deadline', { episodes: [{ ...episode, openedAt: 4999 }] }],
    ['twice for one death', { episodes: [episode, { ...episode, lastSeen: 1500, openedAt: 8000 }] }],
    ['never got agent.online', sent(opening)],
    ['before its opening', sent(end, opening)],
    ['another key', sent(opening, send('k3', 'agent.offline'), end)],
    ['two bodies', { crashes: 1, ...sent(opening, { ...opening, body: '' }, end) }],
    ['1 repeats after 0 crashes', sent(opening, opening, end)],
    ['2 audit rows', { audited: ['agent.offline e', ...sound.audited] }],
  ])('finds "%s"', (breach, changes) => {
    expect(judge({ ...sound, ...changes }).breaches).toContainEqual(expect.stringContaining(breach));
  });

  it('allows a repeat after a crash, and calls a fleet that was given no time to run inconclusive', () => {
    expect(judge({ ...sound, crashes: 1, ...sent(opening, opening, end) })).toMatchObject({
      repeats: 1,
      breaches: [],
    });
    const stalled = fleet({ deaths: [], stalls: [{ from: 2000, to: 5000 }] });
    expect(judge({ ...sound, ...stalled })).toMatchObject({
      starved: 1,
      breaches: [expect.stringMatching(/^inconclusive/)],
    });
  });
});
