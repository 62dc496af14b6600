import { SECOND, toSeconds } from '../support/time.js';
import type { Thresholds } from '../time/watched-time.js';
import type { Receipt } from './ingest.js';

/** An agent learns of a lowered timeout at its next heartbeat, which must come within the default grace. */
const MAX_INTERVAL_MS = 30 * SECOND;

/** At most a third of the timeout, so that two heartbeats in a row can be lost. */
export function intervalSecondsOf({ timeoutMs }: Receipt, defaults: Thresholds): number {
  return toSeconds(Math.min(Math.ceil((timeoutMs ?? defaults.timeoutMs) / 3), MAX_INTERVAL_MS));
}
