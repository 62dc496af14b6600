import type { Server as HttpServer, IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { hashSecret } from '../access/secrets.js';
import { addressOf } from '../ingest/forms/address.js';
import { handshakeOf } from '../ingest/forms/enrolment.js';
import type { Gateway } from '../ingest/gateway.js';
import type { AppOptions } from './app.js';
import { bearerTokenOf } from './authentication.js';
import type { Handlers } from './listener.js';
import { endWithProblem, problemFor } from './problems.js';

/**
 * Node hands over every request that offers any upgrade, such as the h2c that Java's client offers
 * by default. This gives one back to be served as plain HTTP.
 */
function declineUpgrade(http: HttpServer, request: IncomingMessage, stream: Duplex, head: Buffer): void {
  const headers = Object.entries(request.headersDistinct)
    .filter(([name]) => name !== 'upgrade')
    .flatMap(([name, values = []]) => values.map((value) => `${name}: ${value}\r\n`));
  const text = `${request.method} ${request.url} HTTP/${request.httpVersion}\r\n${headers.join('')}\r\n`;
  stream.unshift(Buffer.concat([Buffer.from(text, 'latin1'), head]));
  http.emit('connection', stream);
}

/** Hands the requests for `/ws` to the gateway, and serves any other request that offers an upgrade as plain HTTP. */
export function upgradeHandler(
  http: HttpServer,
  gateway: Gateway,
  { db, log, localUrl }: Pick<AppOptions, 'db' | 'log' | 'localUrl'>,
): Handlers['upgrade'] {
  async function connect(
    request: IncomingMessage,
    stream: Duplex,
    head: Buffer,
    search: string,
  ): Promise<void> {
    try {
      const handshake = handshakeOf(hashSecret(bearerTokenOf(request) ?? ''), addressOf(`?${search}`));
      await gateway.connect(handshake, request, stream, head);
    } catch (error) {
      const problem = problemFor(error, db.engine);
      if (problem.status === 500) log.error({ err: error }, 'A WebSocket handshake failed');
      endWithProblem(stream, problem);
    }
  }

  return async (request, stream, head) => {
    const [path, ...search] = localUrl(request).split('?');
    if (path === '/ws') await connect(request, stream, head, search.join('?'));
    else declineUpgrade(http, request, stream, head);
  };
}
