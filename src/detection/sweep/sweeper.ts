import { checkAgentsAt } from '../../agents/deadline-state.js';
import { type Clock, yieldToIo } from '../../support/async/clock.js';
import { isolateFailures } from '../../support/async/isolate.js';
import { chunks } from '../../support/collections.js';
import { backoffMs } from '../../support/time.js';
import { readMoment } from '../../time/steady-time.js';
import type { Watch } from '../../time/watch.js';
import type { Detection } from '../services.js';
import { claimEpisodes } from './claim.js';
import {
  type Candidate,
  checkDueAgents,
  FIRST_POSITION,
  nextCheckAt,
  recheckAfterNewDefaults,
} from './due-agents.js';
import { lookaheadIntervalOf, scheduleNearDeadlines } from './lookahead.js';
import { endEpisodes, scanForRecoveries } from './recovery.js';
import { reportStuck } from './stuck.js';

export interface SweeperOptions extends Detection {
  watch: Watch;
  clock: Clock;
  /** The longest pause between two scans of every open episode. */
  intervalMs: number;
  maxNewEpisodes: number;
  ephemeralRetentionMs: number;
}

export interface SweepResult {
  opened: number;
  ended: number;
  /** The sweep stopped at one of its limits, so the next should follow at once. */
  more: boolean;
}

const CHECK_BATCH_SIZE = 1000;
const MAX_CHECK_BATCHES = 20;
const EPISODES_PER_TRANSACTION = 250;
const MAX_ENDS = 2000;
const STORM_SPACING_MS = 100;
/** A timer can fire just before the database's clock reaches the deadline, which would cost a whole extra round. */
const TIMER_SLACK_MS = 2;

/** Ends the episodes that are over and opens those that are due. Any number may run at once. */
export class Sweeper {
  readonly #options: SweeperOptions;
  readonly #returned = new Set<number>();
  readonly #claimFailures = new Map<number, number>();
  #scanAfterKey = 0;
  #nextScanAt = -Infinity;
  /** Steady. */
  #nextLookaheadAt = -Infinity;
  #overflowed = false;

  constructor(options: SweeperOptions) {
    this.#options = options;
  }

  /** While sweeps overflow, those within this time share an advance of the watch, and their events are routed together. */
  get spacingMs(): number {
    return this.#overflowed ? STORM_SPACING_MS : 0;
  }

  /** Has the next sweep end these agents' episodes, which saves waiting for the scan. */
  noteReturns(agentKeys: number[]): void {
    for (const key of agentKeys) this.#returned.add(key);
  }

  /** The time until the next sweep has something to check. */
  async untilNextCheck(): Promise<number> {
    const { db } = this.#options;
    return (
      Math.min(this.#nextLookaheadAt, await nextCheckAt(db)) - (await readMoment(db)).steady + TIMER_SLACK_MS
    );
  }

  async sweep(): Promise<SweepResult> {
    const { db, watch } = this.#options;
    if (watch.ageMs >= this.spacingMs) await watch.advance();
    const rechecking = await recheckAfterNewDefaults(db);
    const scanning = await this.#scan();
    const ended = await this.#endEpisodes();
    const { opened, more } = await this.#openEpisodes();

    this.#overflowed = more || rechecking || scanning || this.#returned.size > 0;
    return { opened, ended, more: this.#overflowed };
  }

  /** Scans one slice of the open episodes. Many slices are scanned only once an interval, or a storm would be quadratic. */
  async #scan(): Promise<boolean> {
    const { db, clock, intervalMs } = this.#options;
    const starting = this.#scanAfterKey === 0;
    if (starting && clock.now() < this.#nextScanAt) return false;
    const { agentKeys, next } = await scanForRecoveries(db, this.#scanAfterKey);
    if (starting && next !== undefined) this.#nextScanAt = clock.now() + intervalMs / 2;
    this.noteReturns(agentKeys);
    this.#scanAfterKey = next ?? 0;
    return next !== undefined;
  }

  async #endEpisodes(): Promise<number> {
    const { db, onFailure } = this.#options;
    const keys: number[] = [];
    for (const key of this.#returned) {
      this.#returned.delete(key);
      if (keys.push(key) === MAX_ENDS) break;
    }
    let count = 0;
    for (const chunk of chunks(keys, EPISODES_PER_TRANSACTION)) {
      const ended = await isolateFailures(
        chunk,
        (some) => db.write((tx) => endEpisodes(tx, this.#options, some)),
        (agentKey, err) => {
          if (db.engine.isOutage(err)) throw err;
          onFailure({ err, agentKey }, 'An episode could not be ended; a later sweep will try again');
        },
      );

      count += ended.length;
      await yieldToIo();
    }
    return count;
  }

  async #openEpisodes(): Promise<{ opened: number; more: boolean }> {
    const { db, watchClock, maxNewEpisodes, ephemeralRetentionMs } = this.#options;
    const watched = await watchClock.confirmed(db);
    const { steady } = watched;
    if (steady >= this.#nextLookaheadAt) {
      const skipped = await scheduleNearDeadlines(db, watched);
      if (db.engine.hasRowLocks) await reportStuck(this.#options, watched, skipped);
      this.#nextLookaheadAt = steady + lookaheadIntervalOf(watched.defaults);
    }
    let opened = 0;
    let after = FIRST_POSITION;
    for (let batches = 0; batches < MAX_CHECK_BATCHES; batches++) {
      // In a storm every agent that is checked is due, so the first batch takes only what can be claimed.
      const limit = batches === 0 ? Math.min(maxNewEpisodes + 1, CHECK_BATCH_SIZE) : CHECK_BATCH_SIZE;
      const batch = { dueBy: steady, after, limit, ephemeralRetentionMs };
      const { candidates, next } = await db.write((tx) => checkDueAgents(tx, this.#options, batch));
      while (candidates.length > 0) {
        if (opened === maxNewEpisodes) return { opened, more: true };
        const room = Math.min(maxNewEpisodes - opened, EPISODES_PER_TRANSACTION);
        opened += await this.#claim(candidates.splice(0, room), steady);
        await yieldToIo();
      }
      if (!next) return { opened, more: false };
      after = next;
      await yieldToIo();
    }
    return { opened, more: true };
  }

  async #claim(candidates: Candidate[], steady: number): Promise<number> {
    const { db, onFailure } = this.#options;
    const episodes = await isolateFailures(
      candidates,
      async (some) => {
        const claimed = await db.write((tx) => claimEpisodes(tx, this.#options, some));
        for (const { key } of some) this.#claimFailures.delete(key);

        return claimed;
      },
      async ({ key }, err) => {
        onFailure({ err, agentKey: key }, 'An outage could not be recorded; a later sweep will try again');
        const earlier = this.#claimFailures.get(key) ?? 0;
        this.#claimFailures.set(key, earlier + 1);
        // Even with no delay it goes to the back of the queue, so it holds up no other agent.
        await db.write((tx) => checkAgentsAt(tx, [key], steady + (earlier === 0 ? 0 : backoffMs(earlier))));
        await yieldToIo();
      },
    );
    return episodes.length;
  }
}
