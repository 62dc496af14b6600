import { type Death, type Fleet, isRacer, type Span } from './fleet.js';
import type { Pager } from './pager.js';

export interface StoredEpisode {
  id: string;
  agentId: string;
  lastSeen: number;
  openedAt: number;
  windowMs: number;
}

export interface Evidence {
  fleet: Pick<Fleet, 'acknowledged' | 'deaths' | 'stalls'>;
  pagers: Pick<Pager, 'name' | 'sends'>[];
  episodes: StoredEpisode[];
  /** The audit rows about episodes, in order, each as `agent.offline <episode>` or `agent.online <episode>`. */
  audited: string[];
  /** How often a replica was killed, frozen or cut off from the database. */
  crashes: number;
}

function overlapMs(spans: Span[], from: number, to: number) {
  return spans.reduce((sum, span) => sum + Math.max(0, Math.min(span.to, to) - Math.max(span.from, from)), 0);
}

function isAbout(death: Death, { agentId, lastSeen }: StoredEpisode) {
  return death.agentId === agentId && death.from <= lastSeen && lastSeen < death.to;
}

/** Sorts the episodes by what the fleet knows to have happened. */
function judgeEpisodes({ fleet, episodes }: Evidence) {
  const paged = new Set<Death>();
  const falsePages: string[] = [];
  let raced = 0;
  let starved = 0;
  for (const episode of episodes) {
    const { id, agentId, lastSeen, openedAt, windowMs } = episode;
    const blame = (reason: string) => falsePages.push(`${agentId} (${id}) was paged ${reason}`);
    const death = fleet.deaths.find((candidate) => isAbout(candidate, episode));
    const isFirstForDeath = death && !paged.has(death) && death.diedAt <= openedAt;
    if (death) paged.add(death);
    if (fleet.acknowledged.get(agentId)?.some(({ from, to }) => lastSeen < from && to < openedAt))
      blame('on an anchor that had already moved');
    else if (openedAt - lastSeen < windowMs) blame('before its deadline');
    else if (isRacer(agentId)) raced++;
    else if (isFirstForDeath) continue;
    else if (overlapMs(fleet.stalls, lastSeen, openedAt) > windowMs / 3) starved++;
    else blame(death && death.diedAt <= openedAt ? 'twice for one death' : 'while it was alive');
  }
  return { paged, falsePages, raced, starved };
}

function judgePager({ name, sends }: Evidence['pagers'][number], { episodes, audited, crashes }: Evidence) {
  const breaches: string[] = [];
  const bodies = new Map<string, string>();
  const takenKeys = new Set<string>();
  const places = new Map<string, number>();
  let repeats = 0;
  for (const { key, body, event, episodes: members, taken } of sends) {
    if ((bodies.get(key) ?? body) !== body) breaches.push(`${name} got two bodies with the key ${key}`);
    bodies.set(key, body);
    if (!taken) continue;
    if (takenKeys.has(key)) {
      repeats++;
      continue;
    }
    takenKeys.add(key);
    for (const { id } of members) {
      if (places.has(`${event} ${id}`)) breaches.push(`${name} got ${event} ${id} again with another key`);
      else places.set(`${event} ${id}`, places.size);
    }
  }
  if (repeats > crashes) breaches.push(`${name} got ${repeats} repeats after ${crashes} crashes`);

  const lost: string[] = [];
  for (const { id } of episodes) {
    const [opening, end] = ['agent.offline', 'agent.online'].map((event) => {
      if (!places.has(`${event} ${id}`)) lost.push(`${name} never got ${event} ${id}`);
      return places.get(`${event} ${id}`) ?? Number.NaN;
    });
    if (end < opening) breaches.push(`${name} got the end of ${id} before its opening`);
  }
  const order = audited.flatMap((line) => places.get(line) ?? []);
  if (order.some((place, at) => place < order[at - 1])) breaches.push(`${name} got events out of order`);
  return { breaches, lost, repeats };
}

function judgeAudit({ episodes, audited }: Evidence) {
  const counts = new Map<string, number>();
  for (const line of audited) counts.set(line, (counts.get(line) ?? 0) + 1);
  return episodes
    .flatMap(({ id }) => [`agent.offline ${id}`, `agent.online ${id}`])
    .filter((line) => counts.get(line) !== 1)
    .map((line) => `${line} has ${counts.get(line) ?? 0} audit rows`);
}

/** Holds what was recorded and sent against what the agents did. Every episode must have ended by now. */
export function judge(evidence: Evidence) {
  const { deaths } = evidence.fleet;
  const { paged, falsePages, raced, starved } = judgeEpisodes(evidence);
  const pagers = evidence.pagers.map((pager) => judgePager(pager, evidence));
  const lost = [
    ...deaths.filter((death) => !paged.has(death)).map(({ agentId }) => `${agentId} died and has no episode`),
    ...pagers.flatMap((pager) => pager.lost),
  ];
  return {
    died: deaths.length,
    paged: paged.size,
    lost: lost.length,
    false: falsePages.length,
    repeats: pagers.reduce((sum, { repeats }) => sum + repeats, 0),
    raced,
    starved,
    breaches: [
      ...falsePages,
      ...(starved > deaths.length / 10
        ? [`inconclusive: this machine was too busy to run ${starved} agents`]
        : []),
      ...lost,
      ...pagers.flatMap(({ breaches }) => breaches),
      ...judgeAudit(evidence),
    ],
  };
}
