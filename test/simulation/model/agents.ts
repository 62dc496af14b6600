import { type History, UNNOTICED_MS } from './history.js';
import type { Labels, Moment, Outage, Subject } from './outages.js';

const HOUR_MS = 3_600_000;

/** What one agent truly did. An agent that is removed and added again is another. */
export class AgentRecord implements Subject {
  timeoutMs = 0;
  graceMs = 0;
  stableMs: number | undefined;
  firstContactMs: number | undefined;
  /** How long after its deadline it is cleared away, if it is ephemeral. */
  retentionMs: number | undefined;
  parent: AgentRecord | undefined;
  running = false;
  removed = false;
  saidGoodbye = false;
  diedAt = -Infinity;
  editedAt = -Infinity;
  lastSentAt = -Infinity;
  /** The first acknowledgement since it last started. */
  upSince = Infinity;
  /** The newest heartbeat that was acknowledged, and so was stored between these two times. */
  acknowledged: { sentAt: number; at: number } | undefined;
  /** No heartbeat can have been stored after this, whether it was acknowledged or not. */
  lastAnswer = { at: -Infinity, calmMs: 0, reading: 0 };
  inFlight = 0;
  outage: Outage | undefined;
  readonly #added: Moment;

  constructor(
    readonly history: History,
    readonly key: number,
    readonly id: string,
    public labels: Labels,
  ) {
    this.#added = { at: history.now, calmMs: history.calmMs };
  }

  died() {
    this.running = false;
    this.diedAt = this.history.now;
    this.upSince = Infinity;
  }

  /** Call the result when the heartbeat is answered or its connection breaks. */
  beatSent() {
    const { history } = this;
    const sentAt = history.now;
    this.lastSentAt = sentAt;
    this.inFlight++;
    return (stored: boolean) => {
      this.inFlight--;
      this.lastAnswer = { at: history.now, calmMs: history.calmMs, reading: history.context.clock.time };
      if (!stored || sentAt < (this.acknowledged?.sentAt ?? 0)) return;
      this.acknowledged = { sentAt, at: history.now };
      if (this.running && sentAt > this.diedAt) this.upSince = Math.min(this.upSince, history.now);
    };
  }

  /** Its row is gone, and no operator removed it. */
  vanished(at: number) {
    const { context } = this.history;
    context.note(this.saidGoodbye ? 'agent leaves' : 'agent cleared', this.id);
    const objection =
      this.retentionMs === undefined
        ? 'is not ephemeral'
        : !this.saidGoodbye && this.#objectionToSilence(at, this.graceMs + this.retentionMs);
    if (objection) context.fail('no missed page', `${this.id} was cleared away, but ${objection}`);
    if (!this.saidGoodbye && this.acknowledged && !this.outage)
      context.fail('no missed page', `${this.id} was cleared away with no episode`);
    this.removed = true;
    this.died();
  }

  mayHaveBeatenSince(time: number) {
    return this.inFlight > 0 || this.lastAnswer.at >= time;
  }

  mayHaveRecoveredSince({ opened }: Outage) {
    return this.mayHaveBeatenSince(opened.at);
  }

  hasRecoveredSince({ opened }: Outage) {
    return (this.acknowledged?.sentAt ?? 0) > opened.at;
  }

  objectionToPaging(reason: string, at: number) {
    if (reason === 'silence')
      return this.mayHaveBeatenSince(0) ? this.#objectionToSilence(at, this.graceMs) : 'has never beaten';
    if (reason !== 'never_seen' || this.firstContactMs === undefined) return `cannot have ${reason}`;
    if (this.acknowledged) return 'has made contact';
    return this.#mostWatchedMs(this.#added.at, at) < this.firstContactMs ? 'still had time' : undefined;
  }

  isDue() {
    const { context, calmMs, disturbedUntil, steps } = this.history;
    const { lastAnswer, timeoutMs, graceMs, firstContactMs } = this;
    if (!this.acknowledged) {
      const awaited = firstContactMs !== undefined && !this.mayHaveBeatenSince(0) && steps.length === 0;
      return awaited && calmMs - this.#added.calmMs >= 2 * firstContactMs;
    }
    // After a step back the clock passes the last heartbeat's time again, and the silence starts anew there.
    const aheadMs = lastAnswer.reading - context.clock.time;
    const rewoundMs =
      steps.some((step) => step.ms < 0 && step.at >= lastAnswer.at - UNNOTICED_MS) && aheadMs <= UNNOTICED_MS
        ? 2 * timeoutMs + graceMs
        : 0;
    const allowanceMs = disturbedUntil > lastAnswer.at - UNNOTICED_MS ? timeoutMs : 0;
    return this.inFlight === 0 && calmMs - lastAnswer.calmMs >= timeoutMs + graceMs + allowanceMs + rewoundMs;
  }

  isAtRest() {
    if (this.removed) return !this.outage;
    // An ephemeral agent is kept while its parent holds its page.
    if (this.outage)
      return !this.running && (this.retentionMs === undefined || this.outage.heldBy === 'parent');
    return this.running || (!this.acknowledged && this.firstContactMs === undefined);
  }

  /** A short step forwards looks like time passing, and a step back can hide a blackout of its own length. */
  #mostWatchedMs(from: number, to: number) {
    const blurs = this.history.steps.filter(
      (step) => step.at >= from - UNNOTICED_MS && Math.abs(step.ms) < HOUR_MS,
    );
    return this.history.watchableMs(from, to) + blurs.length * UNNOTICED_MS;
  }

  #objectionToSilence(at: number, beyondTimeoutMs: number) {
    const { history, acknowledged, timeoutMs } = this;
    if (!acknowledged) return undefined;
    if (this.diedAt < acknowledged.sentAt) return 'has been running and retrying since its last heartbeat';
    const silentMs = this.#mostWatchedMs(acknowledged.sentAt, at);
    const interrupted = history.blackouts.some(
      ({ from, to }) => from >= acknowledged.at && to <= at && !this.mayHaveBeatenSince(to),
    );
    const stepped = history.steps.some((step) => step.at >= acknowledged.sentAt);
    const neededMs = timeoutMs + beyondTimeoutMs + (interrupted && !stepped ? timeoutMs : 0);
    return silentMs < neededMs ? `was silent for ${silentMs} ms of watched time, not ${neededMs}` : undefined;
  }
}
