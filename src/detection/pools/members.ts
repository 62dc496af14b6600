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

/** What its episodes have, for subscriptions and silences. */
export function labelsOfPool({ labels, selector }: PoolRow): Labels {
  return { ...fromJson(labels), ...fromJson(selector) };
}

/** Whether the pool pages instead of this outage. One that has never been full cannot page, so it does not. */
export function standsInFor(pool: PoolRow, { project, labels, reason }: Outage): boolean {
  return (
    reason === 'silence' &&
    pool.pageMembers === 0 &&
    pool.armedAt !== null &&
    pool.project === project &&
    matchesSelector(labels, fromJson(pool.selector))
  );
}
