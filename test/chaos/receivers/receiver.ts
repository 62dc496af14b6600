import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from '../../helpers/net/ports.js';
import type { Cluster, Defer } from '../cluster.js';

/** One request, as its receiver saw it. */
export interface Arrival {
  at: number;
  body: string;
  /** Whether the receiver acted on it, whatever the sender then learned. */
  taken: boolean;
  /** Whether the answer blamed this one message, which lets other news pass it. */
  rejected: boolean;
}

/** Answers a send, or leaves it hanging, and says whether it was acted on. */
export type Behaviour<Send = Arrival> = (response: ServerResponse, send: Send) => boolean;

const ABOUT_THE_BODY = [400, 413, 422];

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

/** A server on loopback that keeps every request. `read` adds what the request says. */
export async function startReceiver<Content>(
  name: string,
  defer: Defer,
  read: (body: string, headers: IncomingHttpHeaders) => Content,
) {
  const server = createServer((request, response) => {
    text(request).then(
      async (body) => {
        const send = { ...read(body, request.headers), at: Date.now(), body, taken: false, rejected: false };
        receiver.sends.push(send);
        if (receiver.delayMs > 0) await sleep(receiver.delayMs);
        send.taken = receiver.behaviour(response, send);
        send.rejected = ABOUT_THE_BODY.includes(response.statusCode);
      },
      // Its sender was killed halfway through.
      () => {},
    );
  });
  server.keepAliveTimeout = 0;
  const receiver = {
    name,
    url: `http://127.0.0.1:${await listen(server)}`,
    behaviour: accept as Behaviour<Content & Arrival>,
    /** How long it takes over each request. */
    delayMs: 0,
    sends: new Array<Content & Arrival>(),
  };
  defer(() => server.close().closeAllConnections());
  return receiver;
}

/** Adds a channel that is subscribed to the outages with those labels, and gives its id. */
export async function addChannel(cluster: Cluster, channel: object, selector = {}): Promise<string> {
  const { id } = await cluster.create('/channels', channel);
  await cluster.create('/subscriptions', { channelId: id, selector });
  return id;
}
