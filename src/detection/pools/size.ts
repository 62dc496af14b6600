import { fromJson, toJson } from '../../db/json.js';
import type { Level } from '../tables.js';
import type { PoolRow } from './members.js';

type Departures = Pick<PoolRow, 'learnt' | 'cleared' | 'forgotten' | 'shrunkFrom' | 'shrunkAt'>;
type Learning = Departures & Pick<PoolRow, 'registered' | 'newestKey' | 'levels'>;

export const NOTHING_LEARNT: Learning = {
  registered: 0,
  newestKey: 0,
  cleared: 0,
  forgotten: 0,
  learnt: 0,
  shrunkFrom: 0,
  shrunkAt: 0,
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
  /** The shortest of the members' timeouts, and of their timeouts and graces together. */
  timeoutMs: number;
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

/** The fewest members that were alive in the last timeout and grace. */
export function fewestAliveOf({ levels }: PoolRow): number {
  return fromJson(levels)[0]?.[0] ?? 0;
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

/** Whether a level above the learnt size is old enough for its members to have shown that they were alive. */
export function hasLevelToProve(
  levels: Level[],
  learnt: number,
  { timeoutMs }: Census,
  steady: number,
): boolean {
  return levels.some(([level, since]) => level > learnt && steady - since >= timeoutMs);
}

/** Drops the levels that only the dead made up, given how many members were really alive a timeout ago. */
export function provenLevels(
  levels: Level[],
  proven: number,
  { timeoutMs }: Census,
  steady: number,
): Level[] {
  const disproved = levels.find(([level, since]) => level > proven && steady - since >= timeoutMs);
  if (!disproved) return levels;
  const lower = levels.filter(([level]) => level < proven);
  const since = levels[lower.length]?.[1] ?? steady;
  return [...lower, [proven, since], [Math.max(...levels.map(([level]) => level)), steady]];
}

/** The size before the latest goodbyes, for as long as newcomers count as their replacements. Afterwards it is 0. */
export function replaceableOf(
  { shrunkFrom, shrunkAt }: Departures,
  { windowMs }: Census,
  steady: number,
): number {
  return steady - shrunkAt < 2 * windowMs ? shrunkFrom : 0;
}

/**
 * The learnt size after the members that have gone since the last count. `cleared` is read after the count, so it
 * can include members that the count still saw, and those are left for the next.
 */
export function afterDepartures(pool: PoolRow, census: Census, cleared: number, steady: number): Departures {
  const gone = Math.max(0, pool.registered - census.remaining);
  const justCleared = Math.min(gone, cleared);
  const departures = gone - justCleared;
  const fewestAlive = fewestAliveOf(pool);
  const wasHealthy = fewestAlive >= neededOf(pool);
  // In a pool that has been short, replacements that come and go were never part of its size.
  const left =
    pool.learnt - (wasHealthy ? departures : Math.min(departures, Math.max(0, fewestAlive - census.alive)));
  // Dead members that the pool could spare become a larger share as it shrinks, which must not make that an outage.
  const staying = Math.max(census.alive, pool.alive - departures);
  const sparable =
    wasHealthy && departures > 0 && pool.minShare ? Math.floor(staying / pool.minShare + 1e-9) : Infinity;
  const learnt = Math.max(0, Math.min(left, sparable));
  const hasShrunk = learnt < pool.learnt;
  const isHealthy = wasHealthy && census.alive >= neededOf({ ...pool, learnt });
  const forgotten = isHealthy ? 0 : Math.min(learnt, pool.forgotten + justCleared);
  return {
    learnt: Math.min(learnt, census.registered + forgotten),
    forgotten,
    shrunkFrom: hasShrunk ? Math.max(pool.learnt, replaceableOf(pool, census, steady)) : pool.shrunkFrom,
    shrunkAt: hasShrunk ? steady : pool.shrunkAt,
    cleared: cleared - Math.max(justCleared, pool.cleared),
  };
}

/** Whether at least as many members as now have been alive ever since that steady time. */
export function hasNotGrownSince({ levels }: PoolRow, steady: number): boolean {
  return (fromJson(levels).at(-1)?.[1] ?? Infinity) <= steady;
}
