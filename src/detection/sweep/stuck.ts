import { lockFreeAgents } from '../../agents/locks.js';
import { pluck } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { deadlineOf } from '../detectors/nearest.js';
import { DEADLINE_COLUMNS } from '../liveness.js';
import type { Detection } from '../services.js';

/** Longer than a frozen replica can keep its locks. */
const STUCK_AFTER_MS = 10 * SECOND;
const MAX_READ = 1000;

/**
 * Reports the agents that are overdue and cannot be claimed, because another session keeps their rows locked. Those
 * are the ones that the lookahead has skipped, and the ones that stay at the head of the sweep's queue.
 */
export async function reportStuck(
  { db, onFailure }: Detection,
  watched: WatchedTime,
  skipped: number[],
): Promise<void> {
  const agents = db.query.selectFrom('agents').select(DEADLINE_COLUMNS);
  const rows = [
    ...(await agents.where('checkAt', '<=', watched.steady).orderBy('checkAt').limit(MAX_READ).execute()),
    ...(await agents.where(db.engine.isAnyOf('key', skipped)).execute()),
  ];
  const stuck = rows.filter((agent) => (deadlineOf(agent, watched)?.waitMs ?? 0) < -STUCK_AFTER_MS);
  if (stuck.length === 0) return;
  const { locked } = await db.write((tx) => lockFreeAgents(tx, pluck(stuck, 'key')));
  if (locked.size > 0)
    onFailure(
      { agentKeys: [...locked].slice(0, 10), count: locked.size },
      'Outages cannot be recorded, because another database session has locked their agents',
    );
}
