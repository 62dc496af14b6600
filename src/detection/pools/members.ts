import type { Selectable } from 'kysely';
import { type Labels, matchesSelector } from '../../agents/labels.js';
import { fromJson } from '../../db/json.js';
import type { EpisodeReason, PoolTable } from '../tables.js';

export type PoolRow = Selectable<PoolTable>;

interface Outage {
  project: string;
  labels: Labels;
  reason: EpisodeReason;
}

/** The labels of a pool's episodes, which subscriptions and silences match. */
export function labelsOfPool({ labels, selector }: PoolRow): Labels {
  return { ...fromJson(labels), ...fromJson(selector) };
}

/** Whether the pool pages instead of this member. A pool that has never reached its minimum pages for nobody. */
export function standsInFor(pool: PoolRow, { project, labels, reason }: Outage): boolean {
  return (
    reason === 'silence' &&
    pool.pageMembers === 0 &&
    pool.armedAt !== null &&
    pool.project === project &&
    matchesSelector(labels, fromJson(pool.selector))
  );
}
