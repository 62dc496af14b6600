import { LRUCache } from 'lru-cache';
import type { Clock } from '../support/async/clock.js';
import { SECOND } from '../support/time.js';

interface Entry<Value> {
  answer?: { value: Value; freshUntil: number };
  refresh?: Promise<Value>;
}

/** An answer that takes less time than this is not cached. */
const CHEAP_MS = 5;
/** An answer is kept this many times as long as it took, so each costs the server a fortieth at most. */
const KEEP_FACTOR = 40;
const MAX_KEEP_MS = 10 * SECOND;
/** A stale answer is served this long while it is refreshed. It is longer than the dashboard's polling interval. */
const STALE_MS = 4 * SECOND;
const MAX_ENTRIES = 200;

/** Lets many open dashboards share the costly answers about a large fleet. */
export class SharedAnswers<Value> {
  readonly #clock: Clock;
  readonly #entries = new LRUCache<string, Entry<Value>>({ max: MAX_ENTRIES, memoMethod: () => ({}) });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async get(key: string, compute: () => Promise<Value>): Promise<Value> {
    const entry = this.#entries.memo(key);
    const { answer } = entry;
    const overdueMs = this.#clock.now() - (answer?.freshUntil ?? -Infinity);
    if (answer && overdueMs < 0) return answer.value;
    entry.refresh ??= this.#refresh(entry, compute);
    if (!answer || overdueMs > STALE_MS) return entry.refresh;
    // A failed refresh can be ignored here, because a later caller waits for one and gets its error.
    entry.refresh.catch(() => {});
    return answer.value;
  }

  async #refresh(entry: Entry<Value>, compute: () => Promise<Value>): Promise<Value> {
    const startedAt = this.#clock.now();
    try {
      const value = await compute();
      const costMs = this.#clock.now() - startedAt;
      const freshUntil = this.#clock.now() + Math.min(MAX_KEEP_MS, costMs * KEEP_FACTOR);
      entry.answer = costMs < CHEAP_MS ? undefined : { value, freshUntil };
      return value;
    } finally {
      entry.refresh = undefined;
    }
  }
}
