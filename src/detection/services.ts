import type { AuditLog } from '../audit/log.js';
import type { Database, Queries } from '../db/database.js';
import type { WatchClock, WatchedTime } from '../time/watched-time.js';
import type { EpisodeRow } from './episodes/episodes.js';
import type { HoldReason } from './tables.js';

/** Why an episode is recorded but not announced, for now. */
export interface Hold {
  heldBy: HoldReason;
  /** Steady. When to check again whether the hold applies. */
  reviewAt: number;
  /** The last time that its parent was known to be offline. */
  freshFrom: number | null;
}

export type Holdable = Pick<
  EpisodeRow,
  'agentKey' | 'project' | 'labels' | 'reason' | 'since' | 'timeoutMs' | 'graceMs' | 'freshFrom'
> & { openedAt?: number };

/** What opening and ending episodes needs. */
export interface Detection {
  db: Database;
  audit: AuditLog;
  watchClock: WatchClock;
  /** From `paging/holds`. It reads what could hold these episodes, and gives a function that decides for each. */
  readHolds: (
    db: Queries,
    watched: WatchedTime,
    episodes: Holdable[],
  ) => Promise<(episode: Holdable) => Hold | undefined>;
  /** Reports an agent or a pool whose episode could not be opened or ended, and is left for a later round. */
  onFailure: (details: object, message: string) => void;
}
