import { get } from 'node:http';
import { SECOND } from '../support/time.js';

/** This is shorter than a loop waits for its round, so that these requests never pile up. */
const PATIENCE_MS = 25 * SECOND;

/**
 * Asks this server for its own `/healthz`, over a new connection. Connections are accepted in order, so the answer
 * shows that the server has read every heartbeat that was waiting in the kernel's queue.
 */
export function passAcceptQueue(host: string, port: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const request = get(
      { host, port, path: '/healthz', agent: false, signal, timeout: PATIENCE_MS },
      (reply) => {
        reply.resume();
        resolve();
      },
    );
    request.on('timeout', () => request.destroy(new Error('The server did not answer on its own port.')));
    request.on('error', reject);
  });
}
