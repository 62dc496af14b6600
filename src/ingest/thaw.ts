import type { FindStale } from '../agents/heartbeats/group-commit.js';
import type { Detection } from '../detection/services.js';
import type { Clock } from '../support/async/clock.js';
import { pluck } from '../support/collections.js';
import { MAX_ADVANCE_MS } from '../time/steady-time.js';
import { elapsedSince } from '../time/stretches.js';

export interface ThawOptions extends Pick<Detection, 'db' | 'watchClock'> {
  clock: Clock;
  /** Resolves once the connections made so far have been accepted. */
  catchUp: () => Promise<void>;
}

/**
 * While a process is frozen, the system goes on taking connections and data for it. This notices a thaw, so that what
 * is read just after it is not taken for fresh.
 */
export class Thaw {
  readonly #options: ThawOptions;
  #awakeAt = Infinity;
  /** Set until all that had queued up has been read. */
  #freeze: { from: number } | undefined;
  #thawedAt = -Infinity;

  constructor(options: ThawOptions) {
    this.#options = options;
  }

  /** Call this every second. */
  pulse(): void {
    const now = this.#options.clock.now();
    this.sentAfter(now);
    this.#awakeAt = now;
  }

  /** The earliest that a ping which is read now can have been sent. */
  sentAfter(now: number): number {
    if (now - this.#awakeAt > MAX_ADVANCE_MS) {
      const freeze = { from: this.#freeze?.from ?? this.#awakeAt };
      const end = (): void => {
        if (this.#freeze === freeze) this.#freeze = undefined;
      };
      this.#freeze = freeze;
      this.#awakeAt = now;
      this.#thawedAt = now;
      this.#options.catchUp().then(end, end);
    }
    return this.#freeze?.from ?? now;
  }

  /**
   * A heartbeat from before the thaw is stale if other replicas have watched for a third of its timeout since, because
   * a living agent has sent a newer one by then. A job has not, so its success always counts.
   */
  readonly findStale: FindStale = async (late) => {
    const { db, watchClock, clock } = this.#options;
    const frozen = late.filter(({ at }) => at < this.#thawedAt - MAX_ADVANCE_MS);
    if (frozen.length === 0) return [];
    const { stretches, now, defaults } = await watchClock.confirmed(db);
    const rows = await db.query
      .selectFrom('agents')
      .select(['key', 'timeoutMs'])
      .where(db.engine.isAnyOf('key', pluck(frozen, 'key')))
      .where('schedule', 'is', null)
      .execute();
    const timeouts = new Map(rows.map(({ key, timeoutMs }) => [key, timeoutMs ?? defaults.timeoutMs]));
    return frozen.filter(({ key, at }) => {
      const { watchedMs } = elapsedSince(stretches, now - (clock.now() - at));
      return watchedMs > Math.max(MAX_ADVANCE_MS, (timeouts.get(key) ?? Infinity) / 3);
    });
  };
}
