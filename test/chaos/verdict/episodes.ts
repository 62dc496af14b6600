import { type Death, isRacer, type Span } from '../fleet/fleet.js';
import type { Trouble } from '../fleet/troubles.js';
import type { Causes, Evidence, StoredEpisode } from './evidence.js';

function overlapMs(spans: Span[], from: number, to: number) {
  return spans.reduce((sum, span) => sum + Math.max(0, Math.min(span.to, to) - Math.max(span.from, from)), 0);
}

function isAbout(death: Death, { agentId, lastSeen }: StoredEpisode) {
  return death.agentId === agentId && death.from <= lastSeen && lastSeen < death.to;
}

/** Sorts the episodes of silent agents by what the fleet knows to have happened. */
export function judgeSilences({ fleet, episodes }: Evidence) {
  const paged = new Set<Death>();
  const causes: Causes = new Map();
  const falsePages: string[] = [];
  let raced = 0;
  let starved = 0;
  for (const episode of episodes.filter(({ reason }) => reason === 'silence')) {
    const { id, agentId, lastSeen, openedAt, windowMs } = episode;
    const blame = (reason: string) => falsePages.push(`${agentId} (${id}) was paged ${reason}`);
    const death = fleet.deaths.find((candidate) => isAbout(candidate, episode));
    const isFirstForDeath = death && !paged.has(death) && death.diedAt <= openedAt;
    if (death) paged.add(death);
    if (fleet.acknowledged.get(agentId)?.some(({ from, to }) => lastSeen < from && to < openedAt))
      blame('on an anchor that had already moved');
    else if (openedAt - lastSeen < windowMs) blame('before its deadline');
    else if (isRacer(agentId)) raced++;
    else if (isFirstForDeath) causes.set(id, death);
    else if (overlapMs(fleet.stalls, lastSeen, openedAt) > windowMs / 3) starved++;
    else blame(death && death.diedAt <= openedAt ? 'twice for one death' : 'while it was alive');
  }
  const lost = fleet.deaths.filter((death) => !paged.has(death));
  return {
    paged,
    causes,
    falsePages,
    raced,
    starved,
    lost: lost.map(({ agentId }) => `${agentId} died and has no episode`),
  };
}

/** Pairs the episodes of pools and jobs with the troubles that were caused. */
export function judgeTroubles({ troubles, episodes }: Evidence) {
  const paged = new Set<Trouble>();
  const causes: Causes = new Map();
  const falsePages: string[] = [];
  for (const { id, agentId, reason, openedAt } of episodes.filter((each) => each.reason !== 'silence')) {
    const trouble = troubles.find(
      (each) =>
        each.agentId === agentId && each.reason === reason && each.from <= openedAt && openedAt <= each.to,
    );
    if (!trouble) falsePages.push(`${agentId} (${id}) was paged for ${reason} with no cause`);
    else if (paged.has(trouble)) falsePages.push(`${agentId} (${id}) was paged twice for one ${reason}`);
    else {
      paged.add(trouble);
      causes.set(id, trouble);
    }
  }
  const lost = troubles.filter((trouble) => trouble.reason !== 'silence' && !paged.has(trouble));
  return {
    causes,
    falsePages,
    lost: lost.map(({ agentId, reason }) => `${agentId} has no episode for its ${reason}`),
  };
}

export function judgeAudit({ episodes, audited }: Evidence) {
  const counts = new Map<string, number>();
  for (const line of audited) counts.set(line, (counts.get(line) ?? 0) + 1);
  return episodes
    .flatMap(({ id }) => [`agent.offline ${id}`, `agent.online ${id}`])
    .filter((line) => counts.get(line) !== 1)
    .map((line) => `${line} has ${counts.get(line) ?? 0} audit rows`);
}
