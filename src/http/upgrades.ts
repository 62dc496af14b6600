import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { hashSecret } from '../access/secrets.js';
import { addressOf } from '../ingest/forms/address.js';
import { handshakeOf } from '../ingest/forms/enrolment.js';
import type { Gateway } from '../ingest/gateway.js';
import type { AppOptions } from './app.js';
import { bearerTokenOf } from './authentication.js';
import type { Handlers } from './listener.js';
import { endWithProblem, problem, problemFor } from './problems.js';

/** Hands the handshakes for `/ws` to the gateway. */
export function upgradeHandler(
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
      const refusal = problemFor(error, db.engine);
      if (refusal.status === 500) log.error({ err: error }, 'A WebSocket handshake failed');
      endWithProblem(stream, refusal);
    }
  }

  return async (request, stream, head) => {
    const [path, ...search] = localUrl(request).split('?');
    if (path === '/ws') await connect(request, stream, head, search.join('?'));
    else endWithProblem(stream, problem(404, 'A WebSocket must connect to /ws, under the public URL.'));
  };
}
