import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import { SECOND } from '../support/time.js';

const PATIENCE_MS = 5 * SECOND;

/** Comes before an early answer. A client that is cut off while it sends sees a broken pipe, and never the answer. */
export async function discardRest(request: IncomingMessage): Promise<void> {
  request.unpipe().resume();
  // The answer is sent whether or not the rest arrives.
  if (!request.complete)
    await Promise.allSettled([finished(request, { signal: AbortSignal.timeout(PATIENCE_MS) })]);
}
