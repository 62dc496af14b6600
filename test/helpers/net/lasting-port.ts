import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { codeOf } from '../../../src/support/errors.js';
import { listen } from './ports.js';

/** A free port below those that the system hands out, so that it stays free while its server restarts. */
export async function lastingPort(): Promise<number> {
  const server = createServer();
  try {
    const port = await listen(server, randomInt(12_000, 32_000));
    await once(server.close(), 'close');
    return port;
  } catch (error) {
    if (codeOf(error) !== 'EADDRINUSE') throw error;
    return lastingPort();
  }
}
