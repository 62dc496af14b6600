import { get } from 'node:http';
import { SECOND } from '../support/time.js';

/** Less than a loop waits for its round, so that requests do not pile up. */
const PATIENCE_MS = 25 * SECOND;

/**
 * Asks this server for its own `/healthz`, over a new connection. Connections are accepted in
 * order, so by the answer it has read the heartbeats that an overload had kept waiting in the kernel.
 */
export function passAcceptQueue(host: string, port: number): Promise<void> {
  return new Promise((resolve, reject) => {
    get({ host, port, path: '/healthz', agent: false, signal: AbortSignal.timeout(PATIENCE_MS) }, (reply) => {
      reply.resume();
      resolve();
    }).on('error', reject);
  });
}
