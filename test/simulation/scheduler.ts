import type { Clock } from '../../src/support/async/clock.js';
import { START } from '../helpers/virtual-clock.js';

const MAX_IN_ONE_INSTANT = 5000;

/** Runs one timer at a time, and lets all that it set off come to rest before the next. */
export class Scheduler implements Clock {
  /** The soonest is last. */
  readonly #timers: { at: number; callback: () => void }[] = [];
  #elapsed = 0;
  #stepped = 0;

  /** True time, which never steps. */
  now() {
    return this.#elapsed;
  }

  /** What the database's clock reads. */
  get time() {
    return START + this.#elapsed + this.#stepped;
  }

  step(ms: number) {
    this.#stepped += ms;
  }

  after(delayMs: number, callback: () => void) {
    const timer = { at: this.#elapsed + Math.max(0, Math.ceil(delayMs)), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.after(ms, resolve));
  }

  /** Says whether it got there, which it does not if some loop spins with no time passing. */
  async runUntil(isDone: () => boolean) {
    for (let inOneInstant = 0; ; inOneInstant++) {
      // A tick that is asked for by a promise job runs only once no such job is left.
      await new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));
      if (isDone()) return true;
      if (inOneInstant > MAX_IN_ONE_INSTANT) return false;
      const timer = this.#timers.pop();
      if (!timer) throw new Error('Everything waits, and no timer is left.');
      if (timer.at > this.#elapsed) inOneInstant = 0;
      this.#elapsed = timer.at;
      timer.callback();
    }
  }
}
