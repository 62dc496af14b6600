import { resultOf, type Transport } from '../delivery/net/transport.js';
import { codeOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import type { Health } from './health.js';

export const WATCHDOG_INTERVAL_MS = 10 * SECOND;

/** A dead man's switch for Stillhere itself: something else pages when these pings stop. */
export async function pingWatchdog(
  health: Health,
  url: string,
  transport: Transport,
  log: Log,
): Promise<void> {
  const stall = await health.findStall();
  if (stall) return log.warn(`The watchdog was not pinged, because ${stall}`);
  const error = await transport.post({ url, body: '{}' }, true).then(
    (reply) => (resultOf(reply).outcome === 'delivered' ? undefined : `HTTP ${reply.status}`),
    (failure: unknown) => codeOf(failure) ?? 'no answer',
  );
  if (error) log.warn({ error }, 'The watchdog did not take a ping');
}
