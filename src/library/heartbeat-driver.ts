import { z } from 'zod';
import { type Clock, systemClock } from '../support/clock.js';
import { messageOf } from '../support/errors.js';
import { SECOND } from '../support/time.js';
import { check } from './arguments.js';
import type { Presence } from './presence.js';

export interface HeartbeatDriverOptions {
  presence: Pick<Presence, 'heartbeat'>;
  /** The ids to beat for, asked at each beat. */
  agents: () => Iterable<string> | Promise<Iterable<string>>;
  /** 10 s by default, a third of the server's timeout. */
  intervalMs?: number;
  /** Told of each failure, with no id if `agents` failed. By default a run of failures is one process warning. */
  onError?: (error: unknown, id?: string) => unknown;
  clock?: Clock;
}

/** Node runs a longer timer at once. */
const MAX_INTERVAL_MS = 2 ** 31 - 1;

const Options = z.strictObject({
  presence: z.object({ heartbeat: z.function() }),
  agents: z.function(),
  intervalMs: z
    .number()
    .min(1)
    .max(MAX_INTERVAL_MS)
    .default(10 * SECOND),
  onError: z.function().optional(),
  clock: z.unknown().optional(),
});

/** Beats for any number of agents from one timer, which never keeps the process alive. */
export class HeartbeatDriver {
  readonly intervalMs: number;
  readonly #options: HeartbeatDriverOptions;
  #cancelTimer: (() => void) | undefined;
  #round: Promise<void> | undefined;
  #failedThisRound = false;
  #failedLastRound = false;

  constructor(options: HeartbeatDriverOptions) {
    this.intervalMs = check('options', Options, options).intervalMs;
    this.#options = options;
  }

  get running(): boolean {
    return this.#cancelTimer !== undefined;
  }

  /** Beats now, and then at each interval. */
  start(): void {
    if (!this.running) this.#tick();
  }

  /** Resolves once the round in flight has finished. */
  async stop(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    await this.#round;
  }

  /** Beats once for every agent, or joins the round in flight, so that rounds never pile up. It never rejects. */
  beat(): Promise<void> {
    this.#round ??= this.#beatAll().finally(() => {
      this.#round = undefined;
      this.#failedLastRound = this.#failedThisRound;
      this.#failedThisRound = false;
    });
    return this.#round;
  }

  #tick(): void {
    this.#cancelTimer = (this.#options.clock ?? systemClock).after(this.intervalMs, () => this.#tick());
    void this.beat();
  }

  async #beatAll(): Promise<void> {
    try {
      const ids = await this.#options.agents();
      if (typeof ids === 'string') throw new TypeError('agents: must return a list of ids, not one id');
      // All at once, so that they share a statement.
      await Promise.all(Array.from(ids, (id) => this.#beatOne(id)));
    } catch (error) {
      this.#report(error);
    }
  }

  async #beatOne(id: string): Promise<void> {
    try {
      await this.#options.presence.heartbeat(id);
    } catch (error) {
      this.#report(error, id);
    }
  }

  #report(error: unknown, id?: string): void {
    const { onError } = this.#options;
    if (onError) {
      // A handler that throws or rejects must not take the host down.
      (async () => onError(error, id))().catch(() => {});
    } else if (!this.#failedThisRound && !this.#failedLastRound) {
      process.emitWarning(`Heartbeats are failing: ${messageOf(error)}`, 'StillhereWarning');
    }
    this.#failedThisRound = true;
  }
}
