import type { Expression } from 'kysely';
import type { Queries } from '../db/database.js';
import { readExcuses } from './excuses.js';
import { isGap, steadyAt } from './steady-time.js';
import { elapsedSince, type Gap, type Stretch, stretchesOf } from './stretches.js';
import type { WatchTable } from './tables.js';

export interface Thresholds {
  timeoutMs: number;
  graceMs: number;
}

export function thresholdsOf(
  own: { timeoutMs: number | null; graceMs: number | null },
  defaults: Thresholds,
): Thresholds {
  return { timeoutMs: own.timeoutMs ?? defaults.timeoutMs, graceMs: own.graceMs ?? defaults.graceMs };
}

/** What was watched up to one instant: all that is needed to say how long an agent has been silent. */
export interface WatchedTime {
  now: number;
  /** The instant that it is measured up to, in steady time. */
  steady: number;
  stretches: Stretch[];
  /** By agent, when its latest ping that was not stored arrived. */
  excuses: ReadonlyMap<number, number>;
  restoredAt: number | null;
  defaults: Thresholds;
  /** The database's clock, for a query that runs some time after this was read. */
  clock: Expression<number>;
}

type Cached = Pick<WatchedTime, 'excuses'> & { gapVersion: number; gaps: readonly Gap[] };
type Snapshot = WatchTable & Cached & { now: number };

/** Reads the watched time. It reads the gaps and the excuses only when they have changed. */
export class WatchClock {
  readonly #ownDefaults: Thresholds;
  #cached: Cached | undefined;

  constructor(ownDefaults: Thresholds) {
    this.#ownDefaults = ownDefaults;
  }

  /** Up to the watch's last advance. Only that time is certain enough to page for. */
  async confirmed(db: Queries): Promise<WatchedTime> {
    const snapshot = await this.#read(db);
    return { ...this.#measuredUpTo(snapshot.watchedUntil, snapshot), clock: db.engine.now() };
  }

  /** Up to now, for display. */
  async current(db: Queries): Promise<WatchedTime> {
    const snapshot = await this.#read(db);
    return { ...this.#measuredUpTo(snapshot.now, snapshot), clock: db.engine.now() };
  }

  #measuredUpTo(until: number, snapshot: Snapshot): Omit<WatchedTime, 'clock'> {
    const { now, watchedUntil, stoppedMs, gaps, excuses, restoredAt } = snapshot;
    const known = { now, excuses, restoredAt, defaults: thresholdsOf(snapshot, this.#ownDefaults) };
    if (!isGap(watchedUntil, now))
      return { ...known, steady: until - stoppedMs, stretches: stretchesOf(gaps, until, now) };
    // The next advance will record this gap. Until then it must count all the same.
    const stretches = stretchesOf([{ startedAt: watchedUntil, endedAt: now }, ...gaps], now, now);
    return { ...known, steady: steadyAt(snapshot, now), stretches };
  }

  async #read(db: Queries): Promise<Snapshot> {
    const { query, engine } = db;
    const select = query
      .selectFrom('stillhere_watch')
      .selectAll('stillhere_watch')
      .select(engine.now().as('now'));
    const watch = await select.executeTakeFirstOrThrow();
    if (watch.gapVersion === this.#cached?.gapVersion) return { ...watch, ...this.#cached };

    // One statement, so that the gaps belong to the watch row they are read with.
    const rows = await select
      .leftJoin('stillhere_gaps', (join) => join.onTrue())
      .select(['startedAt', 'endedAt'])
      .orderBy('seq', 'desc')
      .execute();
    const gaps = rows.flatMap(({ startedAt, endedAt }) =>
      startedAt === null || endedAt === null ? [] : [{ startedAt, endedAt }],
    );
    const latest = rows[0] ?? watch;
    const cached = { gapVersion: latest.gapVersion, gaps, excuses: await readExcuses(db) };
    this.#cached = cached;
    return { ...latest, ...cached };
  }
}

/** The watched time from one instant to another. It goes by their ages, since after a step back of the clock a later time looks earlier. */
export function watchedBetween({ stretches }: WatchedTime, earlier: number, later: number): number {
  return elapsedSince(stretches, earlier).watchedMs - elapsedSince(stretches, later).watchedMs;
}
