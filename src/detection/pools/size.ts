import { fromJson, toJson } from '../../db/json.js';
import type { Level } from '../tables.js';
import type { PoolRow } from './members.js';

type Learning = Pick<PoolRow, 'registered' | 'newestKey' | 'cleared' | 'forgotten' | 'learnt' | 'levels'>;

export const NOTHING_LEARNT: Learning = {
  registered: 0,
  newestKey: 0,
  cleared: 0,
  forgotten: 0,
  learnt: 0,
  levels: toJson([]),
};

/** One count of a pool's members. */
export interface Census {
  alive: number;
  registered: number;
  /** Of those, the ones whose outage is confirmed. */
  down: number;
  /** Of the members at the last count, those that are still registered. */
  remaining: number;
  newestKey: number;
  /** The members' timeout and grace. */
  windowMs: number;
}

const MAX_LEVELS = 30;

export function expectedOf({ expected, learnt }: Pick<PoolRow, 'expected' | 'learnt'>): number {
  return expected ?? learnt;
}

/** A pool needs at least one member, so that an empty pool is below any share, unless it is meant to be empty. */
export function neededOf(pool: PoolRow): number {
  const share = Math.ceil((pool.minShare ?? 0) * expectedOf(pool) - 1e-9);
  return Math.max(pool.expected === 0 ? 0 : 1, pool.minCount ?? 0, share);
}

/** The levels after a count, lowest and oldest first. Of those that have lasted a window, only the highest is kept. */
export function levelsAfter(pool: PoolRow, { alive, windowMs }: Census, steady: number): Level[] {
  const known = fromJson(pool.levels);
  const since = known.find(([level]) => level >= alive)?.[1] ?? steady;
  const lower = known.filter(([level]) => level < alive).slice(0, MAX_LEVELS);
  const levels: Level[] = [...lower, [alive, since]];
  return levels.slice(
    Math.max(
      0,
      levels.findLastIndex(([, start]) => steady - start >= windowMs),
    ),
  );
}

/** The most members that have been alive for a whole window. */
export function lastingOf([lowest]: Level[], { windowMs }: Census, steady: number): number {
  return lowest && steady - lowest[1] >= windowMs ? lowest[0] : 0;
}

/**
 * The learnt size after the members that have gone since the last count. `cleared` is read after the count, so it
 * can include members that the count still saw, and those are left for the next.
 */
export function afterDepartures(
  pool: PoolRow,
  census: Census,
  cleared: number,
): Pick<Learning, 'learnt' | 'cleared' | 'forgotten'> {
  const gone = Math.max(0, pool.registered - census.remaining);
  const justCleared = Math.min(gone, cleared);
  const departures = gone - justCleared;
  const fewestAlive = fromJson(pool.levels)[0]?.[0] ?? 0;
  const wasHealthy = fewestAlive >= neededOf(pool);
  // In a pool that has been short, replacements that come and go were never part of its size.
  const learnt = Math.max(
    0,
    pool.learnt - (wasHealthy ? departures : Math.min(departures, Math.max(0, fewestAlive - census.alive))),
  );
  const isHealthy = wasHealthy && census.alive >= neededOf({ ...pool, learnt });
  const forgotten = isHealthy ? 0 : Math.min(learnt, pool.forgotten + justCleared);
  return {
    learnt: Math.min(learnt, census.registered + forgotten),
    forgotten,
    cleared: cleared - Math.max(justCleared, pool.cleared),
  };
}

/** Whether at least as many members as now have been alive ever since that steady time. */
export function hasNotGrownSince({ levels }: PoolRow, steady: number): boolean {
  return (fromJson(levels).at(-1)?.[1] ?? Infinity) <= steady;
}
