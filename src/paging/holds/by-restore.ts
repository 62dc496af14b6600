import type { WatchedTime } from '../../time/watched-time.js';
import { freshWindowLeft } from './fresh-window.js';
import type { Hold, Holdable } from './hold.js';

/**
 * After a restore, trouble from the backup is told to nobody new until its subject has had a fresh window to report.
 * A failure has nothing to wait for.
 */
export function afterRestore(
  trouble: Holdable,
  hold: Hold | undefined,
  watched: WatchedTime,
): Hold | undefined {
  const { restoredAt } = watched;
  if (restoredAt === null || trouble.openedAt > restoredAt || trouble.failedAt !== null) return hold;
  const waitMs = freshWindowLeft(trouble, watched, restoredAt);
  if (waitMs <= 0) return hold;
  const why = 'The database was restored from a backup, and it has a fresh window to report.';
  return { kind: 'restored', why, ...hold, waitMs: Math.min(waitMs, hold?.waitMs ?? Infinity), holders: [] };
}
