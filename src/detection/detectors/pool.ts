import { formatCount } from '../../support/format.js';
import { elapsedSince, MAX_ALLOWANCE_MS } from '../../time/stretches.js';
import type { Thresholds, WatchedTime } from '../../time/watched-time.js';
import type { Deadline } from '../liveness.js';
import type { PoolRow } from '../pools/members.js';
import { expectedOf, neededOf } from '../pools/size.js';
import type { Trouble } from './trouble.js';

export const BELOW_MINIMUM: Trouble = {
  noun: 'pools',
  one: 'is below its minimum',
  past: 'was below its minimum',
  many: 'are below their minimum',
  since: 'Below it since',
  isSilence: false,
  comesOfSilence: false,
};

export function graceOfPool({ graceMs }: PoolRow, defaults: Thresholds): number {
  return graceMs ?? defaults.graceMs;
}

/** A pool has had too few living members since that time. It ends when there are enough again. */
export function belowMinimum(pool: PoolRow, since: number, { stretches, defaults }: WatchedTime): Deadline {
  const elapsed = elapsedSince(stretches, since);
  const allowanceMs = elapsed.gapMs === null ? 0 : Math.min(defaults.timeoutMs, MAX_ALLOWANCE_MS);
  const waitMs = graceOfPool(pool, defaults) + allowanceMs - Math.max(0, elapsed.watchedMs);
  return { reason: 'pool_below_minimum', since, ...elapsed, waitMs, detail: describeCount(pool) };
}

export function describeCount(pool: PoolRow): string {
  return `${aliveOfExpected(pool)} members are alive, and it needs ${formatCount(neededOf(pool))}.`;
}

/** Such as "66 of 99". */
export function aliveOfExpected(pool: PoolRow): string {
  return `${formatCount(pool.alive)} of ${formatCount(Math.max(pool.alive, expectedOf(pool)))}`;
}
