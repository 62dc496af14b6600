import { sql } from 'kysely';
import type { Engine } from '../../src/db/engine.js';
import type { Clock } from '../../src/support/async/clock.js';

export const START = Date.parse('2030-01-01T00:00:00Z');

/** A clock that moves only when told to. It is both the process's clock and the database's. */
export class VirtualClock implements Clock {
  #elapsed = 0;
  #stepped = 0;
  readonly #timers = new Set<{ at: number; callback: () => void }>();

  now() {
    return this.#elapsed;
  }

  /** What the database's clock reads. */
  get time() {
    return START + this.#elapsed + this.#stepped;
  }

  after(delayMs: number, callback: () => void) {
    const timer = { at: this.#elapsed + delayMs, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  advance(ms: number) {
    this.#elapsed += ms;
    for (const timer of [...this.#timers].toSorted((a, b) => a.at - b.at)) {
      if (timer.at <= this.#elapsed && this.#timers.delete(timer)) timer.callback();
    }
  }

  /** Sets the database's clock forwards or back, with no time passing. */
  step(ms: number) {
    this.#stepped += ms;
  }

  /** The same engine, reading this clock. */
  drive(engine: Engine): Engine {
    return { ...engine, now: () => sql`cast(${this.time} as bigint)` };
  }
}
