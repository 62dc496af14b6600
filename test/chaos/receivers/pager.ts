import type { Episode } from '../../../src/paging/outages/episodes.js';
import type { Cluster, Defer } from '../cluster.js';
import { type Arrival, addChannel, startReceiver } from './receiver.js';

interface Content {
  key: string;
  event: string;
  severity: string;
  episodes: Pick<Episode, 'id' | 'agentId' | 'lastSeen' | 'endedAt' | 'unconfirmed'>[];
  /** These are set for a notice, the last only if it is about a channel. */
  title?: string;
  text?: string;
  channelId?: string;
}

export type Send = Content & Arrival;

/** A receiver of webhooks. */
export function startPager(name: string, defer: Defer) {
  return startReceiver(name, defer, (body, headers): Content => {
    const { type, data } = JSON.parse(body);
    return { ...data, key: String(headers['webhook-id']), event: type };
  });
}

export type Pager = Awaited<ReturnType<typeof startPager>>;

export function subscribePager(cluster: Cluster, { name, url }: Pager, selector = {}) {
  return addChannel(cluster, { name, type: 'webhook', config: { url } }, selector);
}

/** The latest page of that agent or pool that the pager has taken since then. */
export function pageOf({ sends }: Pager, agentId: string, since: number) {
  return sends.findLast(
    ({ at, taken, event, episodes }) =>
      at >= since && taken && event === 'agent.offline' && episodes.some((each) => each.agentId === agentId),
  );
}

export function hasEndOf({ sends }: Pager, { episodes }: Send, agentId: string) {
  const id = episodes.findLast((each) => each.agentId === agentId)?.id;
  return sends.some(
    (send) => send.taken && send.event === 'agent.online' && send.episodes.some((each) => each.id === id),
  );
}

/** The first page for a silence that began with that heartbeat or a later one. */
export function pageOfDeath({ sends }: Pager, { agentId, from }: { agentId: string; from: number }) {
  return sends.find(
    ({ at, taken, event, episodes }) =>
      at >= from &&
      taken &&
      event === 'agent.offline' &&
      episodes.some((each) => each.agentId === agentId && Date.parse(each.lastSeen) >= from),
  );
}
