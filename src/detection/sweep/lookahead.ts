import { sql } from 'kysely';
import { keySlices } from '../../agents/key-slices.js';
import { isUnlockedAmong } from '../../agents/locks.js';
import type { Database } from '../../db/database.js';
import { SECOND } from '../../support/time.js';
import type { Thresholds } from '../../time/stretches.js';
import type { Timeline } from '../../time/watched-time.js';
import { mayBeSilentFor } from '../liveness-sql.js';

/**
 * An agent whose deadline is further off than this has no `checkAt`: the patrol gives it one as
 * the deadline nears. Reading a healthy fleet is far cheaper than rescheduling each of its agents.
 */
export function lookaheadOf({ timeoutMs, graceMs }: Thresholds): number {
  return Math.round(Math.min(45 * SECOND, Math.max(3 * SECOND, (timeoutMs + graceMs) / 2)));
}

/** Three passes fit in the lookahead, so an agent whose row was locked during one is still found in time. */
export function patrolIntervalOf(defaults: Thresholds): number {
  return lookaheadOf(defaults) / 3;
}

/** Reads every agent once, and has the sweep look at those whose deadline is near. */
export async function patrol(db: Database, timeline: Timeline): Promise<void> {
  const { timeoutMs, graceMs } = timeline.defaults;
  const nearAfterMs = sql<number>`(coalesce("timeoutMs", ${timeoutMs}) + coalesce("graceMs", ${graceMs}) - ${lookaheadOf(timeline.defaults)})`;
  for await (const slice of keySlices(db)) {
    const { rows } = await sql<{ key: number }>`
      select key from agents where ${slice} and ${mayBeSilentFor(timeline, nearAfterMs)}
        and coalesce("checkAt", "downAt") is null and "lastSeen" <> coalesce("newAt", -1)`.execute(db.query);
    if (rows.length === 0) continue;
    await db.write((tx) =>
      tx.query
        .updateTable('agents')
        // Behind those that are due already.
        .set({ checkAt: timeline.steady })
        .where(
          isUnlockedAmong(
            tx,
            rows.map(({ key }) => key),
          ),
        )
        .execute(),
    );
  }
}
