import type { Context } from '../../context.js';

// The checker takes its numbers from the promises, and imports nothing from the product.

/** A pause of every replica that is shorter than this counts as watched. */
export const UNNOTICED_MS = 3000;
/** How long after a fault the replicas may take to be back at work. */
const RECOVERY_MS = 2500;

/** The checker looks at the run this often. */
export const TICK_MS = 250;

/** What truly happened to the replicas and the clock, in true time. */
export class History {
  /** The total of the time in which a healthy replica ran and nothing had just gone wrong. */
  calmMs = 0;
  disturbedUntil = 0;
  /** The last time when a replica may have been stopped with a channel's lease in hand. */
  strandedAt = -Infinity;
  readonly steps: { at: number; ms: number }[] = [];
  /** Times when no replica reached the database, so that none can have watched. */
  readonly blackouts: { from: number; to: number }[] = [];
  /** Times when the replicas ran, and could store no heartbeat. */
  readonly blindSpells: { from: number; to: number }[] = [];
  /** When one agent sent more than it may. That is no disturbance, since it must delay nobody else. */
  floodedAt = -Infinity;
  readonly #disturbances: { from: number; to: number }[] = [];
  /** The true time of each calm tick. */
  readonly #calmTicks: number[] = [];
  #reachedAt = 0;

  constructor(readonly context: Context) {}

  get now() {
    return this.context.clock.now();
  }

  get moment() {
    return { at: this.now, calmMs: this.calmMs };
  }

  /** The true time since which this much calm time has passed. */
  calmAgo(ms: number) {
    return this.#calmTicks[this.#calmTicks.length - 1 - Math.ceil(ms / TICK_MS)] ?? -Infinity;
  }

  /** The calm time between two true times, which the product has surely watched. */
  calmBetween(from: number, to: number) {
    const ticks = this.#calmTicks;
    return TICK_MS * (ticks.findLastIndex((at) => at <= to) - ticks.findLastIndex((at) => at <= from) - 1);
  }

  /** Whether times can be compared exactly: nothing has gone wrong since then, and the clock has never stepped. */
  isSmoothSince(time: number) {
    return !this.context.isRough || (this.disturbedUntil < time && this.steps.length === 0);
  }

  replicaTroubled(forMs: number) {
    this.strandedAt = Math.max(this.strandedAt, this.now + forMs);
    this.disturb(forMs);
  }

  blinded(forMs: number) {
    this.blindSpells.push({ from: this.now, to: this.now + forMs });
    this.disturb(forMs);
  }

  get isBlind() {
    return this.blindSpells.some(({ to }) => this.now < to);
  }

  disturb(forMs: number) {
    this.disturbedUntil = Math.max(this.disturbedUntil, this.now + forMs + RECOVERY_MS);
    this.#disturbances.push({ from: this.now, to: this.disturbedUntil });
  }

  wasDisturbed(from: number, to: number) {
    return this.#disturbances.some((disturbance) => disturbance.from <= to && disturbance.to >= from);
  }

  clockStepped(ms: number) {
    this.steps.push({ at: this.now, ms });
    this.disturb(0);
  }

  databaseReached() {
    if (this.now - this.#reachedAt > UNNOTICED_MS) {
      this.blackouts.push({ from: this.#reachedAt, to: this.now });
      this.context.note('blackout ends', `after ${this.now - this.#reachedAt} ms`);
    }
    this.#reachedAt = this.now;
  }

  ticked(someReplicaIsHealthy: boolean) {
    if (!someReplicaIsHealthy) this.disturb(0);
    if (this.now < this.disturbedUntil) return;
    this.calmMs += TICK_MS;
    this.#calmTicks.push(this.now);
  }

  /** The most that anyone can have watched between the two times. */
  watchableMs(from: number, to: number) {
    const overlaps = this.blackouts.map((out) => Math.min(out.to, to) - Math.max(out.from, from));
    return overlaps.reduce((rest, overlap) => rest - Math.max(0, overlap), to - from);
  }
}
