import type { RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import { matchesAny } from '../../agents/tags.js';
import { fromJson } from '../../db/json.js';
import type { PoolRow } from '../../detection/pools/members.js';
import { isMember } from '../../detection/pools/members.js';
import { SECOND } from '../../support/time.js';
import type { Thresholds, WatchedTime } from '../../time/watched-time.js';
import { watchedBetween } from '../../time/watched-time.js';
import { standsIn } from '../holds/by-pool.js';
import type { PagingSettings } from '../settings.js';
import { STORM_SIZE } from './clusters.js';

// A spare is a member of a pool that is healthy without it. Such pools lose members all the time, so a spare's death
// is part of an incident only if more than its time says so.

function standingIn({ pools }: PagingSettings): PoolRow[] {
  return pools.filter(standsIn);
}

/** A very large pool is counted only this often. */
const COUNTING_LAG_MS = 20 * SECOND;

/** Whether a member died so shortly before its pool fell below its minimum that it may be why. */
export function mayHaveTipped(
  member: Thresholds & { since: number },
  belowSince: number,
  watched: WatchedTime,
): boolean {
  const { since, timeoutMs, graceMs } = member;
  return (
    watchedBetween(watched, since, belowSince) <= timeoutMs + Math.max(timeoutMs, graceMs) + COUNTING_LAG_MS
  );
}

export function isSpare(
  settings: PagingSettings,
  watched: WatchedTime,
  member: Thresholds & { since: number; labels: Labels },
): boolean {
  const pools = standingIn(settings).filter((pool) =>
    isMember(pool, { project: settings.project, labels: member.labels }),
  );
  return (
    pools.length > 0 &&
    pools.every(({ belowSince }) => belowSince === null || !mayHaveTipped(member, belowSince, watched))
  );
}

/** The same for a query on `agents` that have only just fallen silent. */
export function isSpareAgent(settings: PagingSettings): RawBuilder<boolean> {
  const isIn = (isHealthy: boolean): RawBuilder<boolean> =>
    matchesAny(
      standingIn(settings)
        .filter(({ belowSince }) => (belowSince === null) === isHealthy)
        .map(({ selector }) => fromJson(selector)),
    );
  return sql`(${isIn(true)} and not ${isIn(false)})`;
}

/** Spares count in a storm, and where a label that they share is down. */
export function takesSpares(size: number, cause: Labels): boolean {
  return size >= STORM_SIZE || Object.keys(cause).length > 0;
}
