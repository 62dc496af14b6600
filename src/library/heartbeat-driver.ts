import { z } from 'zod';
import { type Clock, systemClock } from '../client/clock.js';
import { messageOf } from '../support/errors.js';
import { MINUTE, SECOND } from '../support/time.js';
import { check } from './arguments.js';
import type { Presence } from './presence.js';

export interface HeartbeatDriverOptions {
  presence: Pick<Presence, 'heartbeat'>;
  /** The ids to send heartbeats for. It is called at each interval. */
  agents: () => Iterable<string> | Promise<Iterable<string>>;
  /** 10 s by default, a third of the server's timeout. */
  intervalMs?: number;
  /** Told of each failure or overrun, with no id if `agents` itself failed. The default is a process warning. */
  onError?: (error: unknown, id?: string) => unknown;
  clock?: Clock;
}

/** Node runs a longer timer at once. */
const MAX_INTERVAL_MS = 2 ** 31 - 1;
const STOP_PATIENCE_MS = 5 * SECOND;
const WARNING_PERIOD_MS = 10 * MINUTE;
const MAX_WARNINGS_PER_PERIOD = 20;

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

/** Sends heartbeats for any number of agents from one timer, which never keeps the process alive. */
export class HeartbeatDriver {
  readonly intervalMs: number;
  readonly #options: HeartbeatDriverOptions;
  readonly #clock: Clock;
  /** The rounds in flight. Each ends within two intervals, even if one of its calls never does. */
  readonly #rounds = new Set<Promise<void>>();
  readonly #idsInFlight = new Set<string>();
  readonly #warned = new Set<string>();
  #warnedUntil = -Infinity;
  #cancelTimer: (() => void) | undefined;
  /** Present while a call of `agents` is unanswered. Resolves at the answer, or after an interval. */
  #listing: Promise<unknown> | undefined;
  #ids: string[] = [];
  #stops = 0;

  constructor(options: HeartbeatDriverOptions) {
    this.intervalMs = check('options', Options, options).intervalMs;
    this.#options = options;
    this.#clock = options.clock ?? systemClock;
  }

  get running(): boolean {
    return this.#cancelTimer !== undefined;
  }

  /** Beats now, and then at each interval. */
  start(): void {
    if (!this.running) this.#tick();
  }

  /** Resolves once the beats in flight have finished, or after 5 s. */
  async stop(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    // This timer keeps the process alive, or one that awaits this could exit in the middle of the wait.
    await this.#endsWithin(STOP_PATIENCE_MS, Promise.all(this.#rounds), { holdProcess: true });
    if (!this.running) this.#stops++;
  }

  /** Beats once for every agent that has no beat in flight, so that calls never pile up. It never rejects. */
  async beat(): Promise<void> {
    const round = this.#beatAll().finally(() => this.#rounds.delete(round));
    await Promise.all(this.#rounds.add(round));
  }

  #tick(): void {
    this.#cancelTimer = this.#clock.after(this.intervalMs, () => this.#tick());
    void this.beat();
  }

  async #beatAll(): Promise<void> {
    const stops = this.#stops;
    await (this.#listing ??= this.#list());
    if (stops !== this.#stops) return;
    const unanswered = new Set(this.#ids.filter((id) => !this.#idsInFlight.has(id)));
    // All at once, so that they share a statement.
    const beats = Array.from(unanswered, async (id) => {
      await this.#beatOne(id);
      unanswered.delete(id);
    });
    if (await this.#endsWithin(this.intervalMs, Promise.all(beats))) return;
    const overrun = new Error(`heartbeat: no answer within ${this.intervalMs} ms`);
    for (const id of unanswered) this.#report(overrun, id);
  }

  async #list(): Promise<void> {
    const call = this.#readIds().finally(() => (this.#listing = undefined));
    if (await this.#endsWithin(this.intervalMs, call)) return;
    this.#report(new Error(`agents: no answer within ${this.intervalMs} ms, so the last list is used`));
  }

  async #readIds(): Promise<void> {
    try {
      const ids = await this.#options.agents();
      if (typeof ids === 'string') throw new TypeError('agents: must return a list of ids, not one id');
      this.#ids = [...ids];
    } catch (error) {
      this.#ids = [];
      this.#report(error);
    }
  }

  async #beatOne(id: string): Promise<void> {
    this.#idsInFlight.add(id);
    try {
      await this.#options.presence.heartbeat(id);
    } catch (error) {
      this.#report(error, id);
    }
    this.#idsInFlight.delete(id);
  }

  #endsWithin(limitMs: number, work: Promise<unknown>, timer?: { holdProcess: boolean }): Promise<boolean> {
    return new Promise((resolve) => {
      const cancel = this.#clock.after(limitMs, () => resolve(false), timer);
      void work.finally(cancel).then(() => resolve(true));
    });
  }

  #report(error: unknown, id?: string): void {
    const { onError = () => this.#warn(messageOf(error)) } = this.#options;
    // A handler that throws or rejects must not take the host down.
    (async () => onError(error, id))().catch(() => {});
  }

  #warn(message: string): void {
    if (this.#clock.now() >= this.#warnedUntil) {
      this.#warned.clear();
      this.#warnedUntil = this.#clock.now() + WARNING_PERIOD_MS;
    }
    if (this.#warned.has(message) || this.#warned.size >= MAX_WARNINGS_PER_PERIOD) return;
    this.#warned.add(message);
    process.emitWarning(`Heartbeats are failing: ${message}`, 'StillhereWarning');
  }
}
