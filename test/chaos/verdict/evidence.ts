import type { EpisodeReason } from '../../../src/detection/tables.js';
import type { Death, Fleet } from '../fleet/fleet.js';
import type { Trouble } from '../fleet/troubles.js';
import type { Desk } from '../receivers/desk.js';
import type { Pager } from '../receivers/pager.js';

export interface StoredEpisode {
  id: string;
  agentId: string;
  reason: EpisodeReason;
  lastSeen: number;
  openedAt: number;
  windowMs: number;
  hasGap: boolean;
}

export type Received<Receiver extends Pager | Desk> = Pick<Receiver, 'name' | 'sends'>;

export interface Evidence {
  fleet: Pick<Fleet, 'acknowledged' | 'deaths' | 'stalls' | 'held'>;
  troubles: Trouble[];
  pagers: Received<Pager>[];
  guests: Received<Pager>[];
  desks: Received<Desk>[];
  episodes: StoredEpisode[];
  /** The audit rows about episodes, in order, each as `agent.offline <episode>` or `agent.online <episode>`. */
  audited: string[];
  /** How often a replica was killed, frozen or cut off from the database. */
  crashes: number;
  /** The notices that the faults give cause for. */
  notices: string[];
}

/** By episode: the death or the trouble that it is about. */
export type Causes = Map<string, Death | Trouble>;
