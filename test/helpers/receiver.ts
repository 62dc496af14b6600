import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { MAX_HEADER_BYTES } from '../../src/http/unparsed.js';
import { listen } from './net/ports.js';

export interface Received {
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
  json: ReturnType<typeof JSON.parse>;
}

/** A loopback server that records what it is sent. Set `respond` to have it misbehave. */
export async function startReceiver() {
  const receiver = {
    url: '',
    requests: new Array<Received>(),
    accepted: new Array<Received>(),
    respond: (_request: Received, response: ServerResponse): unknown => response.end(),
    /** Each episode of each accepted webhook, in order, as `agent.offline worker-1`. */
    get events(): string[] {
      return this.accepted.flatMap(({ json }) =>
        json.data.episodes.map((episode) => `${json.type} ${episode.agentId}`),
      );
    },
  };
  // It also stands in for a replica, which takes long URLs.
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES }, (request, response) => {
    void text(request).then((body) => {
      const received = {
        path: request.url ?? '',
        headers: request.headers,
        body,
        json: body && JSON.parse(body),
      };
      receiver.requests.push(received);
      response.on('prefinish', () => response.statusCode < 300 && receiver.accepted.push(received));
      return receiver.respond(received, response);
    });
  });
  receiver.url = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => server.close().closeAllConnections());
  return receiver;
}

export function answering(status: number, headers = {}) {
  return (_request: Received, response: ServerResponse) => response.writeHead(status, headers).end();
}
