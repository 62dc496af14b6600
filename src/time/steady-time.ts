import type { Queries } from '../db/database.js';
import { SECOND } from '../support/time.js';
import type { WatchTable } from './tables.js';

/** Replicas advance the watch every second. A longer advance than this is a gap. */
export const MAX_ADVANCE_MS = 3 * SECOND;

export function isGap(watchedUntil: number, now: number): boolean {
  return now < watchedUntil || now - watchedUntil > MAX_ADVANCE_MS;
}

export interface Moment {
  now: number;
  /**
   * The database's clock, less its steps and the times when no replica ran. Leases, backoff and timers are kept in it.
   * It runs on while replicas cannot watch, so that pages which are confirmed still go out.
   */
  steady: number;
}

export function steadyAt(
  { runningUntil, stoppedMs }: Pick<WatchTable, 'runningUntil' | 'stoppedMs'>,
  now: number,
): number {
  return (isGap(runningUntil, now) ? runningUntil : now) - stoppedMs;
}

export async function readMoment({ query, engine }: Queries): Promise<Moment> {
  const watch = await query
    .selectFrom('stillhere_watch')
    .select(['runningUntil', 'stoppedMs', engine.now().as('now')])
    .executeTakeFirstOrThrow();
  return { now: watch.now, steady: steadyAt(watch, watch.now) };
}
