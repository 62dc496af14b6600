import { type History, TICK_MS, UNNOTICED_MS } from './history.js';
import type { Cause, Episode, Labels, LostPing, Moment, Subject } from './subject.js';
import { Track } from './track.js';

const HOUR_MS = 3_600_000;

/** A time for which an agent did not run. */
interface Death {
  cause: Cause | undefined;
  lastSentAt: number;
  at: number;
  until: number;
}

/** What one agent truly did. */
export class AgentRecord implements Subject {
  readonly kind = 'agent';
  readonly labels: Track<Labels>;
  readonly parent: Track<Subject | undefined>;
  readonly episodes: Episode[] = [];
  episode: Episode | undefined;
  offlineAt = -Infinity;
  timeoutMs = 0;
  graceMs = 0;
  stableMs: number | undefined;
  firstContactMs: number | undefined;
  /** How long after its deadline it is cleared away, if it is ephemeral. */
  retentionMs: number | undefined;
  running = false;
  /** It then reads offline as soon as it dies. */
  usesSocket = false;
  removed = false;
  /** The product removed it, and no person did. */
  wasCleared = false;
  firstBeatAt = Infinity;
  /** It has said goodbye since it last started. */
  saidGoodbye = false;
  lostPing: LostPing | undefined;
  diedAt = -Infinity;
  cause: Cause | undefined;
  readonly deaths: Death[] = [];
  /** When its timeout or grace last changed. */
  editedAt = -Infinity;
  lastSentAt = -Infinity;
  /** The newest heartbeat that was acknowledged, and so was stored between these two times. */
  acknowledged: { sentAt: number; at: number } | undefined;
  /** No heartbeat can have been stored after this, whether it was acknowledged or not. */
  lastAnswer = { at: -Infinity, calmMs: 0, reading: 0 };
  inFlight = 0;
  /** What the clock read when the newest acknowledged heartbeat was sent. */
  #storedReading = Infinity;
  readonly #added: Moment;

  constructor(
    readonly history: History,
    readonly key: number,
    readonly name: string,
    labels: Labels,
    parent: Subject | undefined,
  ) {
    this.#added = history.moment;
    this.labels = new Track(history, labels);
    this.parent = new Track(history, parent);
  }

  started() {
    const death = this.deaths.at(-1);
    if (death && !this.running) death.until = this.history.now;
    this.running = true;
  }

  /** The episode that a death would be, if it lasted. */
  silenceAfter({ cause, lastSentAt, at, until }: Death): Episode {
    const { history, timeoutMs, graceMs } = this;
    const [began, reason] = [{ from: lastSentAt, to: at }, new Track(history, 'silence')];
    const ended =
      until < Infinity ? { at: until, calmMs: 0, mayBeBack: true, mayBeRemoved: false } : undefined;
    return {
      id: '',
      subject: this,
      reason,
      timeoutMs,
      graceMs,
      began,
      cause,
      opened: { at, calmMs: 0 },
      ended,
    };
  }

  died(cause?: Cause) {
    if (!this.running) return;
    const lastSentAt = this.acknowledged?.sentAt ?? 0;
    this.deaths.push({ cause, lastSentAt, at: this.history.now, until: Infinity });
    this.cause = cause;
    this.running = false;
    this.diedAt = this.history.now;
  }

  /** Call the result when the heartbeat is answered or its connection breaks. */
  beatSent() {
    const { history } = this;
    const [sentAt, reading] = [history.now, history.context.clock.time];
    this.lastSentAt = sentAt;
    this.inFlight++;
    return (stored: boolean) => {
      this.inFlight--;
      this.lastAnswer = { at: history.now, calmMs: history.calmMs, reading: history.context.clock.time };
      if (!stored || sentAt < (this.acknowledged?.sentAt ?? 0)) return;
      this.firstBeatAt = Math.min(this.firstBeatAt, history.now);
      this.acknowledged = { sentAt, at: history.now };
      this.#storedReading = reading;
      if (this.running && sentAt > this.diedAt) this.saidGoodbye = false;
    };
  }

  mayBeOffline() {
    const { now, steps } = this.history;
    const hasHungUp = this.usesSocket && this.diedAt >= (this.acknowledged?.sentAt ?? 0);
    if (this.episode || this.saidGoodbye || hasHungUp) return true;
    if (!this.acknowledged) return this.firstContactMs !== undefined || this.mayHaveBeatenSince(0);
    return now + TICK_MS + steps.length * UNNOTICED_MS - this.acknowledged.sentAt >= this.timeoutMs;
  }

  /** A gap earns an allowance, and a step back of the clock makes an old heartbeat look new. */
  mayBeOnline() {
    const { calmMs, steps, disturbedUntil } = this.history;
    const { lastAnswer, timeoutMs } = this;
    if (this.inFlight > 0) return true;
    if (lastAnswer.at === -Infinity) return false;
    if (steps.some(({ ms }) => ms < 0)) return true;
    const allowanceMs = disturbedUntil > lastAnswer.at - UNNOTICED_MS ? timeoutMs : 0;
    return calmMs - lastAnswer.calmMs <= timeoutMs + allowanceMs + TICK_MS;
  }

  troubleBegan() {
    if (!this.mayHaveBeatenSince(0)) return { from: this.#added.at, to: this.#added.at };
    const from = this.acknowledged?.sentAt ?? this.#added.at;
    return { from, to: this.inFlight > 0 ? this.history.now : this.lastAnswer.at };
  }

  /** Its row is gone, and no operator removed it. */
  vanished(at: number) {
    const { context } = this.history;
    context.note(this.saidGoodbye ? 'agent leaves' : 'agent cleared', this.name);
    const objection =
      this.retentionMs === undefined
        ? 'is not ephemeral'
        : !this.saidGoodbye && this.#objectionToSilence(at, this.graceMs + this.retentionMs);
    if (objection) context.fail('rule 1', `${this.name} was cleared away, but ${objection}`);
    if (!this.saidGoodbye && this.acknowledged && !this.episode)
      context.fail('rule 1', `${this.name} was cleared away with no episode`);
    this.removed = true;
    this.wasCleared = true;
    this.died();
  }

  mayHaveBeatenSince(time: number) {
    return this.inFlight > 0 || this.lastAnswer.at >= time;
  }

  mayHaveRecoveredSince({ opened }: Episode) {
    return this.mayHaveBeatenSince(opened.at);
  }

  hasRecoveredSince({ opened }: Episode) {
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
    const aheadMs = Math.min(lastAnswer.reading, this.#storedReading) - context.clock.time;
    const stepsBack = steps.filter((step) => step.ms < 0 && step.at >= lastAnswer.at - UNNOTICED_MS).length;
    // It may have done so before a further step back.
    const rewoundMs = Math.max(0, stepsBack - Number(aheadMs > UNNOTICED_MS)) * (2 * timeoutMs + graceMs);
    const allowanceMs = disturbedUntil > lastAnswer.at - UNNOTICED_MS ? timeoutMs : 0;
    return this.inFlight === 0 && calmMs - lastAnswer.calmMs >= timeoutMs + graceMs + allowanceMs + rewoundMs;
  }

  isAtRest() {
    if (this.removed) return !this.episode;
    if (this.episode) return !this.running;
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
