import { describe, expect, it } from 'vitest';
import type { DeskSend } from '../receivers/desk.js';
import type { Send } from '../receivers/pager.js';
import type { Evidence, StoredEpisode } from './evidence.js';
import { judge } from './verdict.js';

const ARRIVAL = { at: 9000, body: '{}', taken: true, rejected: false };

function send(key: string, event: string, changes: Partial<Send> = {}, id = 'e'): Send {
  const episodes = [{ id, agentId: 'a', lastSeen: '', endedAt: null }];
  return { ...ARRIVAL, key, event, severity: 'critical', episodes, ...changes };
}

function sent(...sends: Send[]) {
  return { pagers: [{ name: 'ops', sends }] };
}

const episode: StoredEpisode = {
  id: 'e',
  agentId: 'a',
  reason: 'silence',
  lastSeen: 1000,
  openedAt: 5000,
  windowMs: 4000,
  hasGap: false,
};
const [opening, end] = [send('k1', 'agent.offline'), send('k2', 'agent.online')];
const sound: Evidence = {
  fleet: {
    acknowledged: new Map(),
    deaths: [{ agentId: 'a', from: 999, diedAt: 2000, to: 9000 }],
    stalls: [],
    held: new Set(),
  },
  troubles: [],
  episodes: [episode],
  audited: ['agent.offline e', 'agent.online e'],
  crashes: 0,
  notices: [],
  guests: [],
  desks: [],
  ...sent(opening, end),
};

function fleet(changes: Partial<Evidence['fleet']>) {
  return { fleet: { ...sound.fleet, ...changes } };
}

function breachesOf(changes: Partial<Evidence>) {
  return judge({ ...sound, ...changes }).breaches;
}

/** The same agent or another has a second outage, after the first. */
function withSecond(agentId: string) {
  const death = { agentId, from: 9000, diedAt: 9000, to: 9001 };
  return {
    ...fleet({ deaths: [...sound.fleet.deaths, death] }),
    episodes: [episode, { ...episode, id: 'f', agentId, lastSeen: 9000, openedAt: 13_000 }],
    audited: [...sound.audited, 'agent.offline f', 'agent.online f'],
  };
}
const [nextOpening, nextEnd] = [
  send('k3', 'agent.offline', {}, 'f'),
  send('k4', 'agent.online', { at: 20_000 }, 'f'),
];

const missed = { ...episode, reason: 'missed_run', hasGap: true } as const;
const trouble = { agentId: 'a', reason: 'missed_run', desk: 'desk', from: 2000, to: 9000 } as const;
const job = { ...fleet({ deaths: [] }), troubles: [trouble], episodes: [missed] };
const warning = send('k0', 'agent.offline', { severity: 'warning' });

const blind = send('k5', 'server.blind', { episodes: [], title: 'Blind' });
const watching = send('k6', 'server.watching', { episodes: [] });

const trigger: DeskSend = {
  ...ARRIVAL,
  at: 6000,
  action: 'trigger',
  dedupKey: 'd',
  summary: 'a',
  details: '',
  severity: 'critical',
};
const resolve: DeskSend = { ...trigger, at: 9000, action: 'resolve' };

function atDesk(...sends: DeskSend[]) {
  return { ...job, desks: [{ name: 'desk', sends }] };
}

function another(at: number) {
  return [
    { ...trigger, at, dedupKey: 'other' },
    { ...resolve, dedupKey: 'other' },
  ];
}

describe('the verdict', () => {
  it.each<[string, Partial<Evidence>]>([
    ['died and has no episode', { episodes: [] }],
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
    ['which is held', fleet({ held: new Set(['a']) })],
    ['back while it was down', sent(opening, { ...end, at: 8999 })],
    ['out of order', { ...withSecond('a'), ...sent(opening, nextOpening, end, nextEnd) }],
    ['events out of order', { ...withSecond('b'), ...sent(opening, nextOpening, nextEnd, end) }],
    ['missed_run with no cause', { ...job, troubles: [] }],
    ['twice for one missed_run', { ...job, episodes: [missed, { ...missed, id: 'f' }] }],
    ['no episode for its missed_run', { ...job, episodes: [] }],
    ['no ping of it can have been lost', sent(warning, end)],
    [
      'the unconfirmed e at critical',
      { ...job, ...sent({ ...opening, episodes: [{ ...opening.episodes[0], unconfirmed: true }] }, end) },
    ],
    ['server.blind with no cause', sent(opening, end, blind, watching)],
    ['the notice "Blind" open', { notices: ['server.blind'], ...sent(opening, end, watching, blind) }],
    ['left with a (e) open', { guests: [{ name: 'guest', sends: [opening] }] }],
    ['left with "a" open', atDesk(trigger)],
    ['opened again', { crashes: 1, ...atDesk(trigger, resolve, { ...trigger, body: 'an update' }) }],
    ['0 incidents', atDesk()],
    ['2 incidents', atDesk(trigger, resolve, ...another(7000))],
    ['"a" with no cause', atDesk(trigger, resolve, ...another(1000))],
    ['does not name a', atDesk({ ...trigger, summary: 'b' }, resolve)],
    ['resolved while it was down', atDesk(trigger, { ...resolve, at: 8999 })],
  ])('finds "%s"', (breach, changes) => {
    expect(breachesOf(changes)).toContainEqual(expect.stringContaining(breach));
  });

  it.each<[string, Partial<Evidence>]>([
    ['a repeat after a crash', { crashes: 1, ...sent(opening, opening, end) }],
    ['silence about a held agent', { ...fleet({ held: new Set(['a']) }), ...sent() }],
    [
      "a page that passes another agent's end",
      { ...withSecond('b'), ...sent(opening, nextOpening, end, nextEnd) },
    ],
    [
      'news that passes a rejected end',
      {
        ...withSecond('a'),
        ...sent(opening, { ...end, taken: false, rejected: true }, nextOpening, nextEnd, end),
      },
    ],
    ['a second page that confirms the first', { ...job, ...sent(warning, opening, end) }],
    ['a notice that has ended', { notices: ['server.blind'], ...sent(opening, end, blind, watching) }],
    ['one incident for a trouble', atDesk(trigger, resolve)],
  ])('allows %s', (_what, changes) => {
    expect(breachesOf(changes)).toEqual([]);
  });

  it('calls a fleet that was given no time to run inconclusive', () => {
    const stalled = fleet({ deaths: [], stalls: [{ from: 2000, to: 5000 }] });
    expect(breachesOf(stalled)).toEqual([expect.stringMatching(/^inconclusive/)]);
  });
});
