import type { AgentRow } from '../agents/select.js';
import type { AuditLog } from '../audit/log.js';
import type { Database, Queries, Transaction } from '../db/database.js';
import type { WatchClock, WatchedTime } from '../time/watched-time.js';
import type { EpisodeRow } from './episodes/episodes.js';

/** An agent or a pool as it is now, as far as holds go by it. */
export type Subject = Pick<AgentRow, 'labels' | 'parentKey' | 'newAt' | 'schedule'>;

/** What detection asks of `paging`. */
export interface Outages {
  /** Gives each new episode an outage. For their audit rows, it says by `seq` what holds those that are held. */
  open(
    tx: Transaction,
    watched: WatchedTime,
    opened: [EpisodeRow, Subject][],
  ): Promise<Map<number, string | null>>;
  /** Of these agents, those whose page may be still to come. Removing one would lose that page. */
  awaitingPage(db: Queries, agentKeys: number[]): Promise<Set<number>>;
}

/** What opening and ending episodes needs. */
export interface Detection {
  db: Database;
  audit: AuditLog;
  watchClock: WatchClock;
  outages: Outages;
  /** Reports an agent or a pool that could not be checked, and is left for a later round. */
  onFailure: (details: object, message: string) => void;
}
