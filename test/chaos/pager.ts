import { createServer, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import type { Episode } from '../../src/paging/outages/episodes.js';
import { listen } from '../helpers/net/ports.js';
import type { Cluster, Defer } from './cluster.js';

export interface Send {
  at: number;
  key: string;
  body: string;
  event: string;
  episodes: Episode[];
  /** Whether the receiver acted on it, whatever the sender then learned. */
  taken: boolean;
}

/** Answers a send, or leaves it hanging, and says whether it was acted on. */
export type Behaviour = (response: ServerResponse, send: Send) => boolean;

export const accept: Behaviour = (response) => {
  response.end();
  return true;
};

export function refuse(status: number, headers = {}): Behaviour {
  return (response) => {
    response.writeHead(status, headers).end();
    return false;
  };
}

export const hang: Behaviour = () => false;

/** A webhook receiver, subscribed to every outage. */
export async function startPager(name: string, cluster: Cluster, defer: Defer) {
  const pager = {
    name,
    behaviour: accept,
    sends: new Array<Send>(),
    /** By agent: the anchor of each outage that it was told of. */
    anchors: new Map<string, number[]>(),
  };
  const server = createServer((request, response) => {
    text(request).then(
      (body) => {
        const { type, data } = JSON.parse(body);
        const key = String(request.headers['webhook-id']);
        const send: Send = { at: Date.now(), key, body, event: type, episodes: data.episodes, taken: false };
        pager.sends.push(send);
        send.taken = pager.behaviour(response, send);
        if (!send.taken || type !== 'agent.offline') return;
        for (const { agentId, lastSeen } of send.episodes)
          pager.anchors.set(agentId, [...(pager.anchors.get(agentId) ?? []), Date.parse(lastSeen)]);
      },
      // Its sender was killed halfway through.
      () => {},
    );
  });
  server.keepAliveTimeout = 0;
  const url = `http://127.0.0.1:${await listen(server)}`;
  defer(() => server.close().closeAllConnections());
  const { id } = await cluster.create('/channels', { name, type: 'webhook', config: { url } });
  await cluster.create('/subscriptions', { channelId: id });
  return pager;
}

export type Pager = Awaited<ReturnType<typeof startPager>>;
