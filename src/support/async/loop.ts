import type { Log } from '../log.js';
import { SECOND } from '../time.js';
import type { Clock } from './clock.js';

export interface LoopOptions {
  name: string;
  clock: Clock;
  log: Log;
  /** The longest time from the start of one round to the start of the next. */
  intervalMs: number;
  /** The shortest such time, however often the loop is woken. */
  spacingMs?: number;
  /** One round. It returns `'more'` to go again at once, or the wait until work is due. */
  round: () => Promise<'more' | number | void>;
}

const ABANDON_AFTER_MS = 30 * SECOND;
const RETRY_MS = SECOND;

/** Runs rounds one after another. A round that throws or hangs never stops later ones. */
export class Loop {
  readonly #options: LoopOptions;
  #started = false;
  #running: Promise<void> | undefined;
  #startedAt = -Infinity;
  #nextAt = Infinity;
  #cancelTimer: (() => void) | undefined;
  #succeededAt: number;

  constructor(options: LoopOptions) {
    this.#options = options;
    this.#succeededAt = options.clock.now();
  }

  /** Time since a round last finished well. */
  get ageMs(): number {
    return this.#options.clock.now() - this.#succeededAt;
  }

  start(): void {
    this.#started = true;
    this.wake();
  }

  /** Asks for a round within the delay. A wake during a round is kept for after it. */
  wake(delayMs = 0): void {
    const { clock, spacingMs = 0 } = this.#options;
    this.#runBy(Math.max(clock.now() + delayMs, this.#startedAt + spacingMs));
  }

  async stop(): Promise<void> {
    this.#started = false;
    this.#cancelTimer?.();
    await this.#running;
  }

  #runBy(time: number): void {
    if (!this.#started || time >= this.#nextAt) return;
    this.#nextAt = time;
    if (!this.#running) this.#arm();
  }

  #arm(): void {
    const { clock, intervalMs } = this.#options;
    this.#cancelTimer?.();
    this.#cancelTimer = clock.after(Math.max(0, this.#nextAt - clock.now()), () => {
      this.#startedAt = clock.now();
      this.#nextAt = this.#startedAt + intervalMs;
      this.#running = this.#guardedRound();
    });
  }

  async #guardedRound(): Promise<void> {
    const { clock, log, name, round } = this.#options;
    let cancelGuard: (() => void) | undefined;
    const abandoned = new Promise<never>((_resolve, reject) => {
      cancelGuard = clock.after(ABANDON_AFTER_MS, () => reject(new Error('The round did not finish.')));
    });
    try {
      // Deferred, so that a wake from inside the round already sees the loop as running.
      const next = await Promise.race([Promise.resolve().then(round), abandoned]);
      this.#succeededAt = clock.now();
      if (next === 'more') this.#runBy(clock.now());
      else if (typeof next === 'number') this.wake(next);
    } catch (err) {
      log.error({ err }, `${name} failed and will be tried again`);
      this.wake(RETRY_MS);
    } finally {
      cancelGuard?.();
      this.#running = undefined;
      if (this.#started) this.#arm();
    }
  }
}
