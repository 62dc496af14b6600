import { sql } from 'kysely';
import { checkAgentsAt } from '../../agents/deadline-state.js';
import { keySlices } from '../../agents/select.js';
import type { Database } from '../../db/database.js';
import { pluck } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import type { Thresholds, WatchedTime } from '../../time/watched-time.js';
import { hasBeaten, mayBeDueWithin } from '../liveness-sql.js';

/**
 * An agent whose deadline is further off than this has no `checkAt`, and gets one from `scheduleNearDeadlines`
 * as the deadline nears. Reading a healthy fleet is far cheaper than rescheduling each of its agents.
 */
export function lookaheadOf({ timeoutMs, graceMs }: Thresholds): number {
  return Math.round(Math.min(45 * SECOND, Math.max(3 * SECOND, (timeoutMs + graceMs) / 2)));
}

/** Three passes fit in the lookahead, so an agent whose row was locked during one is still found in time. */
export function lookaheadIntervalOf(defaults: Thresholds): number {
  return lookaheadOf(defaults) / 3;
}

/** Reads every agent once, and has the sweep check those whose deadline is near. Gives those whose rows were locked. */
export async function scheduleNearDeadlines(db: Database, watched: WatchedTime): Promise<number[]> {
  const skipped: number[][] = [];
  const isNear = mayBeDueWithin(watched, sql.val(lookaheadOf(watched.defaults)));
  for await (const slice of keySlices(db)) {
    const { rows } = await sql<{ key: number }>`
      select key from agents where ${slice} and ${isNear}
        and coalesce("checkAt", "downAt") is null and ${hasBeaten}`.execute(db.query);
    const keys = pluck(rows, 'key');
    // The current time puts them in the queue behind the agents that are due already.
    if (keys.length > 0) skipped.push(await db.write((tx) => checkAgentsAt(tx, keys, watched.steady)));
  }
  return skipped.flat();
}
