import type { Queries } from '../db/database.js';
import { SECOND } from '../support/time.js';

/** Replicas advance the watch every second. A longer advance than this is a gap. */
export const MAX_ADVANCE_MS = 3 * SECOND;

export function isGap(watchedUntil: number, now: number): boolean {
  return now < watchedUntil || now - watchedUntil > MAX_ADVANCE_MS;
}

export interface Moment {
  now: number;
  /**
   * The database's clock less every gap. It stands still while nobody watches and ignores clock
   * steps, so leases, backoff and the sweep's schedule are kept in it.
   */
  steady: number;
}

export async function readMoment({ query, engine }: Queries): Promise<Moment> {
  const { now, watchedUntil, unwatchedMs } = await query
    .selectFrom('stillhere_watch')
    .select(['watchedUntil', 'unwatchedMs', engine.now().as('now')])
    .executeTakeFirstOrThrow();
  return { now, steady: (isGap(watchedUntil, now) ? watchedUntil : now) - unwatchedMs };
}
