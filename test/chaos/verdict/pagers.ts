import type { Pager, Send } from '../receivers/pager.js';
import type { Causes, Evidence, Received } from './evidence.js';

const NOTICE_ENDS: Record<string, string> = {
  'server.blind': 'server.watching',
  'channel.broken': 'channel.fixed',
};
const ALWAYS_ALLOWED = ['agent.offline', 'agent.online'];

/** What a receiver that drops repeats by their key is left with. */
function withoutRepeats({ name, sends }: Received<Pager>, crashes: number) {
  const breaches: string[] = [];
  const bodies = new Map<string, string>();
  const firsts = new Map<string, Send>();
  let repeats = 0;
  for (const send of sends) {
    const { key, body, taken } = send;
    if ((bodies.get(key) ?? body) !== body) breaches.push(`${name} got two bodies with the key ${key}`);
    bodies.set(key, body);
    if (taken && firsts.has(key)) repeats++;
    else if (taken) firsts.set(key, send);
  }
  if (repeats > crashes) breaches.push(`${name} got ${repeats} repeats after ${crashes} crashes`);
  return { news: [...firsts.values()], repeats, breaches };
}

function judgeNotices(name: string, news: Send[], { notices }: Evidence) {
  const allowed = [...ALWAYS_ALLOWED, ...notices.flatMap((event) => [event, NOTICE_ENDS[event]])];
  const breaches = news
    .filter(({ event }) => !allowed.includes(event))
    .map(({ event }) => `${name} got ${event} with no cause`);
  for (const [place, { event, title = '', channelId }] of news.entries()) {
    const closesIt = (later: Send) =>
      later.event === 'channel.closed'
        ? later.text?.includes(title)
        : later.event === NOTICE_ENDS[event] && later.channelId === channelId;
    if (event in NOTICE_ENDS && !news.slice(place).some(closesIt))
      breaches.push(`${name} was left with the notice "${title}" open`);
  }
  return breaches;
}

/** Where each episode's events came among the rest. An opening comes again only to confirm an unconfirmed one. */
function placesOf(name: string, news: Send[], { episodes }: Evidence) {
  const breaches: string[] = [];
  const places = new Map<string, { place: number; send: Send }>();
  const confirmed = new Set<string>();
  const doubtful = new Set(
    episodes.flatMap(({ id, reason, hasGap }) => (reason === 'missed_run' && hasGap ? id : [])),
  );
  for (const send of news) {
    const { event, severity } = send;
    for (const { id, unconfirmed } of send.episodes) {
      const line = `${event} ${id}`;
      const isOpening = event === 'agent.offline';
      const confirms = isOpening && severity === 'critical' && !confirmed.has(id);
      if (confirms) confirmed.add(id);
      if (isOpening && severity !== 'critical' && !doubtful.has(id))
        breaches.push(`${name} got ${id} at ${severity}, though no ping of it can have been lost`);
      if (isOpening && unconfirmed && severity !== 'warning')
        breaches.push(`${name} got the unconfirmed ${id} at ${severity}`);
      if (isOpening && places.has(`agent.online ${id}`))
        breaches.push(`${name} got the end of ${id} before its opening`);
      if (!places.has(line)) places.set(line, { place: places.size, send });
      else if (!confirms) breaches.push(`${name} got ${line} again with another key`);
    }
  }
  return { places, breaches };
}

type Places = ReturnType<typeof placesOf>['places'];

/** An opening may pass other agents' news, with its own agent's earlier ends. Anything may pass an episode whose message was rejected. */
function isInOrder({ sends }: Received<Pager>, places: Places, { audited, episodes }: Evidence) {
  const rejected = new Set(sends.flatMap((send) => (send.rejected ? send.episodes.map(({ id }) => id) : [])));
  const agentIds = new Map(episodes.map(({ id, agentId }) => [id, agentId]));
  const latestByAgent = new Map<string | undefined, number>();
  const newest = new Map(audited.map((line) => line.split(' ')[1]).map((id) => [agentIds.get(id), id]));
  let latest = -1;
  for (const line of audited) {
    const [event, id] = line.split(' ');
    const place = places.get(line)?.place;
    if (place === undefined || rejected.has(id) || !agentIds.has(id)) continue;
    const mayPass = event === 'agent.offline' || newest.get(agentIds.get(id)) !== id;
    if (place < (mayPass ? (latestByAgent.get(agentIds.get(id)) ?? -1) : latest)) return false;
    latestByAgent.set(agentIds.get(id), place);
    latest = Math.max(latest, place);
  }
  return true;
}

/** A pager that was subscribed to everything must have the opening and the end of all that is not held. */
export function judgePager(pager: Received<Pager>, evidence: Evidence, causes: Causes) {
  const { name } = pager;
  const { news, repeats, breaches } = withoutRepeats(pager, evidence.crashes);
  const { places, breaches: misplaced } = placesOf(name, news, evidence);
  breaches.push(...misplaced, ...judgeNotices(name, news, evidence));
  const lost: string[] = [];
  for (const { id, agentId } of evidence.episodes) {
    const lines = [`agent.offline ${id}`, `agent.online ${id}`];
    if (evidence.fleet.held.has(agentId)) {
      if (lines.some((line) => places.has(line))) breaches.push(`${name} heard of ${agentId}, which is held`);
      continue;
    }
    lost.push(...lines.filter((line) => !places.has(line)).map((line) => `${name} never got ${line}`));
    if ((places.get(lines[1])?.send.at ?? Infinity) < (causes.get(id)?.to ?? 0))
      breaches.push(`${name} heard that ${agentId} was back while it was down`);
  }
  if (!isInOrder(pager, places, evidence)) breaches.push(`${name} got events out of order`);
  return { breaches, lost, repeats };
}

/** A pager that heard only a part of the run must have an end for each opening. One that was due at a change of address goes to both. */
export function judgeGuest(guest: Received<Pager>, evidence: Evidence) {
  const { name } = guest;
  const { news, breaches } = withoutRepeats(guest, evidence.crashes);
  const open = new Set<string>();
  for (const { event, episodes } of news)
    for (const { id } of episodes) {
      if (event === 'agent.offline') open.add(id);
      else open.delete(id);
    }
  const left = evidence.episodes.filter(({ id }) => open.has(id));
  return [
    ...breaches,
    ...judgeNotices(name, news, evidence),
    ...left.map(({ id, agentId }) => `${name} was left with ${agentId} (${id}) open`),
  ];
}
