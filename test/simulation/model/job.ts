import { type History, UNNOTICED_MS } from './history.js';
import type { Labels, Moment, Outage, Subject } from './outages.js';

const MINUTE_MS = 60_000;
/** A job's new deadline is noticed within this much calm time of the success that set it. */
const LOOK_MS = 30_000;

/** A signal, which was stored between its first sending and its acknowledgement. */
interface Report {
  sentAt: number;
  reading: number;
  acknowledged?: Moment;
}

/** What a job that is due each minute truly reported. It sends one signal at a time. */
export class JobRecord implements Subject {
  readonly removed = false;
  outage: Outage | undefined;
  /** It will send nothing more. */
  stopped = false;
  /** It does nothing more than succeed at each slot. */
  regular = false;
  readonly #history: History;
  #success: Report | undefined;
  #confirmedSuccess: Report | undefined;
  /** Since the last confirmed success. */
  #failure: Report | undefined;
  readonly #runs = new Map<string, Report & { finishing?: true }>();

  constructor(
    history: History,
    readonly id: string,
    readonly labels: Labels,
    readonly timeoutMs: number,
    readonly graceMs: number,
    readonly maxRunMs: number,
  ) {
    this.#history = history;
  }

  /** Call the result when the signal is acknowledged. */
  sent(kind: 'start' | 'success' | 'failure', runId: string) {
    const history = this.#history;
    const report: Report = { sentAt: history.now, reading: history.context.clock.time };
    const run = this.#runs.get(runId);
    if (run) run.finishing = true;
    if (kind === 'start') this.#runs.set(runId, report);
    else if (kind === 'success') this.#success = report;
    else this.#failure = report;
    return () => {
      report.acknowledged = { at: history.now, calmMs: history.calmMs };
      if (kind !== 'start') this.#runs.delete(runId);
      if (kind === 'success') [this.#confirmedSuccess, this.#failure] = [report, undefined];
    };
  }

  objectionToPaging(reason: string) {
    const { context, steps, now } = this.#history;
    if (reason === 'failure') return this.#failure ? undefined : 'has not failed';
    if (reason === 'overrun') {
      const blurMs = steps.length * UNNOTICED_MS;
      const isLong = ({ sentAt }: Report) => this.#history.watchableMs(sentAt, now) + blurMs >= this.maxRunMs;
      return [...this.#runs.values()].some(isLong) ? undefined : 'has no run that is too long';
    }
    if (reason !== 'missed_run' || !this.#success) return `cannot have ${reason}`;
    const isEarly = context.clock.time < this.#owedSlot(0) + this.graceMs;
    return isEarly && steps.length === 0 ? 'has missed no slot' : undefined;
  }

  isDue() {
    const { context, calmMs, steps } = this.#history;
    if (this.#success && !this.#success.acknowledged) return false;
    if (this.#failure?.acknowledged) return true;
    const isOverrun = [...this.#runs.values()].some(
      ({ acknowledged, finishing }) =>
        acknowledged && !finishing && calmMs - acknowledged.calmMs > 2 * this.maxRunMs,
    );
    const wasLookedAt = calmMs - (this.#success?.acknowledged?.calmMs ?? calmMs) > LOOK_MS;
    return (isOverrun && steps.length === 0) || (wasLookedAt && context.clock.time > this.#surelyMissedAt);
  }

  mayHaveRecoveredSince({ opened }: Outage) {
    return this.#success !== undefined && (this.#success.acknowledged?.at ?? Infinity) >= opened.at;
  }

  hasRecoveredSince({ opened }: Outage) {
    return (this.#confirmedSuccess?.sentAt ?? 0) > opened.at;
  }

  isAtRest() {
    if (!this.stopped) return this.regular;
    return this.outage !== undefined || (this.#runs.size === 0 && this.#surelyMissedAt === Infinity);
  }

  /** A success meets the next slot if that is nearer than the last. */
  #owedSlot(storedAfterMs: number) {
    const reading = (this.#confirmedSuccess?.reading ?? -Infinity) + storedAfterMs;
    return (Math.round(reading / MINUTE_MS) + 1) * MINUTE_MS;
  }

  /** Never, where a gap may have earned the job its allowance, which is longer than a run. */
  get #surelyMissedAt() {
    const { context, steps, disturbedUntil, now } = this.#history;
    const { sentAt = 0, acknowledged } = this.#confirmedSuccess ?? {};
    if (!acknowledged || steps.length > 0 || this.#runs.size > 0) return Infinity;
    // A success that took long may have been stored on either side of the half minute.
    const [earliest, latest] = [this.#owedSlot(0), this.#owedSlot(acknowledged.at - sentAt)];
    return disturbedUntil > now + earliest - context.clock.time ? Infinity : latest + this.graceMs;
  }
}
