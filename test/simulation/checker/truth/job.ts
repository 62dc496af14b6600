import { type History, TICK_MS, UNNOTICED_MS } from './history.js';
import type { Episode, Labels, LostPing, Moment, Subject } from './subject.js';
import { Track } from './track.js';

const MINUTE_MS = 60_000;
/** A success or a gap can bring a job's deadline nearer, which is noticed within this much calm time. */
const LOOK_MS = 30_000;
/** After a gap, a job has the gap's length and this much more to try again. */
const RETRY_MS = 15_000;

/** A signal, which was stored between its first sending and its acknowledgement. */
interface Report {
  sentAt: number;
  reading: number;
  acknowledged?: Moment;
}

/** What a job that is due each minute truly reported. It sends one signal at a time. */
export class JobRecord implements Subject {
  readonly kind = 'job';
  readonly labels: Track<Labels>;
  readonly episodes: Episode[] = [];
  episode: Episode | undefined;
  offlineAt = -Infinity;
  removed = false;
  /** What it has said of its failures, oldest first. */
  readonly failures: (Report & { detail: string })[] = [];
  /** It will send nothing more. */
  stopped = false;
  /** It does nothing more than succeed at each slot. */
  regular = false;
  lostPing: LostPing | undefined;
  /** A refused success earns it ten minutes, which is longer than a run of the simulation. */
  wasRefused = false;
  readonly #history: History;
  readonly #addedReading: number;
  #success: Report | undefined;
  #confirmedSuccess: Report | undefined;
  /** Since the last confirmed success. */
  #failure: Report | undefined;
  readonly #runs = new Map<string, Report & { finishing?: true }>();

  constructor(
    history: History,
    readonly name: string,
    labels: Labels,
    readonly timeoutMs: number,
    readonly graceMs: number,
    readonly maxRunMs: number,
  ) {
    this.#history = history;
    this.#addedReading = history.context.clock.time;
    this.labels = new Track(history, labels);
  }

  /** The failure since its last success that the product has surely stored. */
  get storedFailure() {
    const isSucceeding = this.#success && !this.#success.acknowledged;
    return isSucceeding ? undefined : this.#failure?.acknowledged;
  }

  /** Call the result when the signal is acknowledged. */
  sent(kind: 'start' | 'success' | 'failure', runId: string, detail = '') {
    const history = this.#history;
    const report: Report & { detail: string } = {
      sentAt: history.now,
      reading: history.context.clock.time,
      detail,
    };
    const run = this.#runs.get(runId);
    if (run) run.finishing = true;
    if (kind === 'start') this.#runs.set(runId, report);
    else if (kind === 'success') this.#success = report;
    else this.failures.push((this.#failure = report));
    return () => {
      report.acknowledged = history.moment;
      if (kind !== 'start') this.#runs.delete(runId);
      if (kind === 'success') [this.#confirmedSuccess, this.#failure] = [report, undefined];
    };
  }

  mayBeOffline() {
    const { context, steps } = this.#history;
    const isLate = steps.length > 0 || context.clock.time + TICK_MS >= this.#owedSlot(0);
    return isLate || this.episode !== undefined || this.#failure !== undefined;
  }

  troubleBegan(reason: string) {
    const { context, now } = this.#history;
    const slotAt = now + this.#owedSlot(0) - context.clock.time;
    return reason === 'missed_run' ? { from: slotAt, to: slotAt } : { from: now, to: now };
  }

  objectionToPaging(reason: string) {
    const { context, steps, now } = this.#history;
    if (reason === 'failure') return this.#failure ? undefined : 'has not failed';
    if (reason === 'overrun') {
      const blurMs = steps.length * UNNOTICED_MS;
      const isLong = ({ sentAt }: Report) => this.#history.watchableMs(sentAt, now) + blurMs >= this.maxRunMs;
      return [...this.#runs.values()].some(isLong) ? undefined : 'has no run that is too long';
    }
    if (reason !== 'missed_run') return `cannot have ${reason}`;
    const isEarly = context.clock.time < this.#owedSlot(0) + this.graceMs;
    if (steps.length > 0) return undefined;
    if (isEarly) return 'has missed no slot';
    const slotAt = this.troubleBegan(reason).from;
    const mayStillRetry = this.#history.blackouts.some(
      ({ from, to }) => from < slotAt + this.graceMs && to > slotAt && now - to < to - from + RETRY_MS,
    );
    return mayStillRetry ? 'has had no time to try again since a gap' : undefined;
  }

  isDue() {
    const { context, calmMs, steps, disturbedUntil } = this.#history;
    const { isRough } = context;
    if (this.#success && !this.#success.acknowledged) return false;
    if (this.#failure?.acknowledged) return true;
    const isOverrun = [...this.#runs.values()].some(
      ({ acknowledged, finishing }) =>
        acknowledged && !finishing && calmMs - acknowledged.calmMs > 2 * this.maxRunMs,
    );
    const changedAt = Math.max(this.#success?.acknowledged?.at ?? 0, isRough ? disturbedUntil : 0);
    const wasLookedAt = changedAt === 0 || changedAt < this.#history.calmAgo(LOOK_MS);
    return (isOverrun && steps.length === 0) || (wasLookedAt && context.clock.time > this.#surelyMissedAt);
  }

  mayHaveRecoveredSince({ opened }: Episode) {
    return this.#success !== undefined && (this.#success.acknowledged?.at ?? Infinity) >= opened.at;
  }

  hasRecoveredSince({ opened }: Episode) {
    return this.#hasSucceededSince(opened.at);
  }

  isAtRest() {
    if (this.removed) return !this.episode;
    if (this.lostPing && this.episodes.length === 0 && !this.#hasSucceededSince(this.lostPing.at))
      return false;
    if (!this.stopped) return this.regular;
    const isFarOff = this.#surelyMissedAt - this.#history.context.clock.time > MINUTE_MS / 4;
    return this.episode !== undefined || this.wasRefused || (this.#runs.size === 0 && isFarOff);
  }

  #hasSucceededSince(time: number) {
    return (this.#confirmedSuccess?.sentAt ?? 0) > time;
  }

  /** A success meets the next slot if that is nearer than the last. A job that never ran owes its first. */
  #owedSlot(storedAfterMs: number) {
    if (!this.#confirmedSuccess) return (Math.floor(this.#addedReading / MINUTE_MS) + 1) * MINUTE_MS;
    const reading = this.#confirmedSuccess.reading + storedAfterMs;
    return (Math.round(reading / MINUTE_MS) + 1) * MINUTE_MS;
  }

  /** Never, after a gap in which its success may have been refused, since that earns it longer than a run. */
  get #surelyMissedAt() {
    const { context, steps, disturbedUntil, now } = this.#history;
    const { sentAt = 0, acknowledged } = this.#confirmedSuccess ?? {};
    if (steps.length > 0 || this.#runs.size > 0) return Infinity;
    // A success that took long may have been stored on either side of the half minute.
    const [earliest, latest] = [this.#owedSlot(0), this.#owedSlot((acknowledged?.at ?? 0) - sentAt)];
    const gapMs = disturbedUntil - (now + earliest - context.clock.time);
    if (gapMs <= 0) return latest + this.graceMs;
    return this.lostPing ? latest + this.graceMs + 2 * (gapMs + UNNOTICED_MS) + RETRY_MS : Infinity;
  }
}
