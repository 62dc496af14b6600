import type { AuditLog } from '../../audit/log.js';
import type { Database } from '../../db/database.js';
import { nextLookAt, releaseHeld } from '../../paging/holds/recheck.js';
import { type Clock, yieldToIo } from '../../support/async/clock.js';
import { isolateFailures } from '../../support/async/isolate.js';
import { chunks } from '../../support/collections.js';
import type { Log } from '../../support/log.js';
import { backoffMs } from '../../support/time.js';
import { readMoment } from '../../time/steady-time.js';
import type { Timelines } from '../../time/watched-time.js';
import type { EpisodeRow } from '../episodes/episodes.js';
import { claimEpisodes } from './claim.js';
import {
  type Candidate,
  postpone,
  REVIEW_START,
  recheckAfterNewDefaults,
  reviewAgents,
} from './due-agents.js';
import { patrol, patrolIntervalOf } from './lookahead.js';
import { endEpisodes, scanForRecoveries } from './recovery.js';

export interface SweeperOptions {
  db: Database;
  audit: AuditLog;
  timelines: Timelines;
  clock: Clock;
  log: Log;
  /** The longest pause between two looks at every open episode. */
  intervalMs: number;
  maxNewEpisodes: number;
  ephemeralRetentionMs: number;
  /** Called after the commit. */
  onOpened(episodes: EpisodeRow[]): void;
  /** Called after the commit of any other event. */
  onEvents(): void;
}

export interface SweepResult {
  opened: number;
  ended: number;
  /** The sweep stopped at one of its limits, so the next should follow at once. */
  more: boolean;
}

const REVIEW_SIZE = 1000;
const MAX_REVIEWS = 20;
const EPISODES_PER_TRANSACTION = 250;
const MAX_ENDS = 2000;

/** Ends the episodes that are over and opens those that are due. Any number may run at once. */
export class Sweeper {
  readonly #options: SweeperOptions;
  readonly #returned = new Set<number>();
  readonly #claimFailures = new Map<number, number>();
  #scanAfterKey = 0;
  #nextScanAt = -Infinity;
  /** Steady. */
  #nextPatrolAt = -Infinity;

  constructor(options: SweeperOptions) {
    this.#options = options;
  }

  /** Tells the next sweep that this agent has beaten or gone, which saves waiting for the scan. */
  noteReturn(agentKey: number): void {
    this.#returned.add(agentKey);
  }

  /** The time until the next sweep has something to look at. */
  async untilNextLook(): Promise<number> {
    const { db } = this.#options;
    return Math.min(this.#nextPatrolAt, await nextLookAt(db)) - (await readMoment(db)).steady;
  }

  async sweep(): Promise<SweepResult> {
    const rechecking = await recheckAfterNewDefaults(this.#options.db);
    const scanning = await this.#scan();
    const ended = await this.#endEpisodes();
    const { opened, more } = await this.#openEpisodes();
    const holds = await releaseHeld(this.#options.db, this.#options.audit, this.#options.timelines);
    if (holds.released > 0) this.#options.onEvents();
    return { opened, ended, more: more || holds.more || rechecking || scanning || this.#returned.size > 0 };
  }

  /** A pass that needs several slices runs once an interval, or a storm would cost its size squared. */
  async #scan(): Promise<boolean> {
    const { db, clock, intervalMs } = this.#options;
    const starting = this.#scanAfterKey === 0;
    if (starting && clock.now() < this.#nextScanAt) return false;
    const { agentKeys, next } = await scanForRecoveries(db, this.#scanAfterKey);
    if (starting && next !== undefined) this.#nextScanAt = clock.now() + intervalMs / 2;
    for (const key of agentKeys) this.#returned.add(key);
    this.#scanAfterKey = next ?? 0;
    return next !== undefined;
  }

  async #endEpisodes(): Promise<number> {
    const { db, audit, timelines, log } = this.#options;
    const keys: number[] = [];
    for (const key of this.#returned) {
      this.#returned.delete(key);
      if (keys.push(key) === MAX_ENDS) break;
    }
    let count = 0;
    for (const chunk of chunks(keys, EPISODES_PER_TRANSACTION)) {
      const ended = await isolateFailures(
        chunk,
        (some) => db.write((tx) => endEpisodes(tx, audit, timelines, some)),
        (agentKey, err) => {
          if (db.engine.isOutage(err)) throw err;
          log.error({ err, agentKey }, 'An episode could not be ended; a later sweep will try again');
        },
      );
      if (ended.length > 0) this.#options.onEvents();
      count += ended.length;
      await yieldToIo();
    }
    return count;
  }

  async #openEpisodes(): Promise<{ opened: number; more: boolean }> {
    const { db, timelines, maxNewEpisodes, ephemeralRetentionMs } = this.#options;
    const timeline = await timelines.confirmed(db);
    const { steady } = timeline;
    if (steady >= this.#nextPatrolAt) {
      await patrol(db, timeline);
      this.#nextPatrolAt = steady + patrolIntervalOf(timeline.defaults);
    }
    let opened = 0;
    let position = REVIEW_START;
    for (let reviews = 0; reviews < MAX_REVIEWS; reviews++) {
      // In a storm every agent looked at is due, so the first look takes only what can be claimed.
      const limit = reviews === 0 ? Math.min(maxNewEpisodes + 1, REVIEW_SIZE) : REVIEW_SIZE;
      const { candidates, cleared, next } = await reviewAgents(
        db,
        timelines,
        steady,
        position,
        limit,
        ephemeralRetentionMs,
      );
      for (const key of cleared) this.#returned.add(key);
      while (candidates.length > 0) {
        if (opened === maxNewEpisodes) return { opened, more: true };
        const room = Math.min(maxNewEpisodes - opened, EPISODES_PER_TRANSACTION);
        opened += await this.#claim(candidates.splice(0, room), steady);
        await yieldToIo();
      }
      if (!next) return { opened, more: false };
      position = next;
      await yieldToIo();
    }
    return { opened, more: true };
  }

  async #claim(candidates: Candidate[], steady: number): Promise<number> {
    const { db, audit, timelines, log } = this.#options;
    const episodes = await isolateFailures(
      candidates,
      async (some) => {
        const claimed = await db.write((tx) => claimEpisodes(tx, audit, timelines, some));
        for (const { key } of some) this.#claimFailures.delete(key);
        if (claimed.length > 0) this.#options.onOpened(claimed);
        return claimed;
      },
      async ({ key }, err) => {
        log.error({ err, agentKey: key }, 'An outage could not be recorded; a later sweep will try again');
        const earlier = this.#claimFailures.get(key) ?? 0;
        this.#claimFailures.set(key, earlier + 1);
        await postpone(db, key, steady + (earlier === 0 ? 0 : backoffMs(earlier)));
        await yieldToIo();
      },
    );
    return episodes.length;
  }
}
