import { AgentRecord } from './agents.js';
import type { History } from './history.js';
import { hasLabels, type Labels, type Outage, type Outages, type Subject } from './outages.js';

/** A count is at most this old when it is acted on, unless its replica was in trouble. */
const STALE_MS = 4000;

/** Bounds on a pool's count, from the members that are surely up and those that may be. */
export class PoolRecord implements Subject {
  readonly id = 'pool';
  removed = false;
  /** It has once reached its minimum. */
  armed = false;
  outage: Outage | undefined;
  readonly #history: History;
  readonly #outages: Outages;
  #shortSinceCalm: number | undefined;

  constructor(
    history: History,
    outages: Outages,
    readonly labels: Labels,
    readonly minCount: number,
    readonly timeoutMs: number,
    readonly graceMs: number,
  ) {
    this.#history = history;
    this.#outages = outages;
  }

  holds({ reason, labels }: Outage) {
    return this.armed && !this.removed && reason === 'silence' && hasLabels(labels, this.labels);
  }

  objectionToPaging(_reason: string, at: number) {
    const isFull = this.#isFullSince(at - STALE_MS) && this.#history.disturbedUntil < at - STALE_MS;
    return isFull ? 'has its minimum' : undefined;
  }

  isDue() {
    const { calmMs, steps } = this.#history;
    const isShort = !this.#reaches(
      (member) => member.inFlight > 0 || calmMs - member.lastAnswer.calmMs < 2 * member.timeoutMs,
    );
    const edited = this.#agents.some(({ editedAt }) => editedAt > this.#history.now - STALE_MS);
    this.#shortSinceCalm =
      this.armed && isShort && !edited && steps.length === 0 ? (this.#shortSinceCalm ?? calmMs) : undefined;
    return calmMs - (this.#shortSinceCalm ?? Infinity) > this.timeoutMs + this.graceMs;
  }

  /** Only a member that returns or an edit can fill it: a gap cannot. A step back makes old heartbeats look new. */
  mayHaveRecoveredSince({ opened }: Outage) {
    const from = opened.at - STALE_MS;
    const history = this.#history;
    if (history.wasDisturbed(from, opened.at) || history.steps.some(({ ms }) => ms < 0)) return true;
    return this.#agents.some(
      (agent) =>
        agent.editedAt >= from ||
        (hasLabels(agent.labels, this.labels) && agent.upSince >= from && agent.mayHaveBeatenSince(from)),
    );
  }

  hasRecoveredSince() {
    return this.#isFullSince(this.#history.now - STALE_MS);
  }

  isAtRest() {
    const isFull = this.#reaches(({ running }) => running);
    return this.outage ? !isFull && !this.removed : isFull || !this.armed || this.removed;
  }

  get #agents() {
    return [...this.#outages.subjects.values()].filter((subject) => subject instanceof AgentRecord);
  }

  #isFullSince(time: number) {
    return this.#reaches(({ upSince, editedAt }) => upSince < time && editedAt < time);
  }

  #reaches(counts: (member: AgentRecord) => boolean) {
    const members = this.#agents.filter((agent) => !agent.removed && hasLabels(agent.labels, this.labels));
    return members.filter(counts).length >= this.minCount;
  }
}
