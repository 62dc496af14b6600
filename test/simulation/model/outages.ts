import type { History } from './history.js';

/** How much calm time a sweep may take to act on a deadline or a return. */
export const LATENESS_MS = 2500;

export type Labels = Record<string, string>;

/** A row of `agent_offline_alerts`, with the id of its incident. */
export interface EpisodeRow {
  id: string;
  agentKey: number;
  reason: string;
  lastSeen: number;
  heldBy: string | null;
  endedAt: number | null;
  incident: string | null;
}

/** A moment, in true time and in calm time. */
export interface Moment {
  at: number;
  calmMs: number;
}

export interface Outage extends Pick<EpisodeRow, 'id' | 'reason' | 'lastSeen' | 'heldBy'> {
  subject: Subject;
  labels: Labels;
  timeoutMs: number;
  graceMs: number;
  diedAt: number | undefined;
  opened: Moment;
  wasHeld?: true;
  /** When nothing held it any more. The transaction is the same for outages that were announced together. */
  announced?: Moment & { transaction: number };
  grouped?: { at: number; incident: string };
  /** The calm time when its subject was surely back or gone. */
  overAtCalm?: number;
  ended?: Moment;
}

/** An agent, a job or a pool: whatever can have an episode. */
export interface Subject {
  id: string;
  labels: Labels;
  timeoutMs: number;
  graceMs: number;
  stableMs?: number;
  diedAt?: number;
  removed: boolean;
  outage: Outage | undefined;
  /** Why an episode that opens at this time would be false, if it would. */
  objectionToPaging(reason: string, at: number): string | undefined;
  /** Whether it should have an episode by now. */
  isDue(): boolean;
  mayHaveRecoveredSince(outage: Outage): boolean;
  hasRecoveredSince(outage: Outage): boolean;
  /** Whether its episode, or its lack of one, is final. */
  isAtRest(): boolean;
}

export function hasLabels(labels: Labels, selector: Labels) {
  return Object.entries(selector).every(([name, value]) => labels[name] === value);
}

/** Judges each episode, and each episode that is missing, by what its subject truly did. */
export class Outages {
  /** By the key that their episodes have. */
  readonly subjects = new Map<number, Subject>();
  readonly all = new Map<string, Outage>();
  readonly #history: History;
  readonly #sweepMs: number;
  readonly #dueSince = new Map<Subject, number>();
  #transactions = 0;

  constructor(history: History, sweepMs: number) {
    this.#history = history;
    this.#sweepMs = sweepMs;
  }

  /** Takes the table as a transaction left it, and gives the outages that it opened, held anew or released. */
  observe(rows: EpisodeRow[], at: number) {
    const { calmMs, now } = this.#history;
    const transaction = ++this.#transactions;
    const changed: Outage[] = [];
    for (const row of rows) {
      const known = this.all.get(row.id);
      const outage = known ?? this.#opened(row, at);
      if (!known || outage.heldBy !== row.heldBy) changed.push(outage);
      outage.heldBy = row.heldBy;
      if (row.heldBy === null) outage.announced ??= { at, calmMs, transaction };
      else outage.wasHeld = true;
      if (row.incident !== null) outage.grouped ??= { at: now, incident: row.incident };
      if (row.endedAt !== null && !outage.ended) this.#ended(outage, at);
    }
    return changed;
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    for (const subject of this.subjects.values()) {
      if (subject.outage) this.#checkEnd(subject.outage);
      else this.#checkOpening(subject);
    }
    return [...this.subjects.values()].every(
      (subject) => subject.isAtRest() && subject.outage?.overAtCalm === undefined,
    );
  }

  of(subject: Subject) {
    return [...this.all.values()].filter((outage) => outage.subject === subject);
  }

  #opened({ id, agentKey, reason, lastSeen, heldBy }: EpisodeRow, at: number) {
    const { context, calmMs } = this.#history;
    const subject = this.subjects.get(agentKey);
    if (!subject) throw new Error(`${id} belongs to no agent`);
    context.note(`episode opens: ${reason}`, `${subject.id} ${id}`);
    const objection = subject.removed ? 'was removed' : subject.objectionToPaging(reason, at);
    if (objection) context.fail('no false page', `${subject.id} ${objection}`);
    const previous = this.of(subject).at(-1);
    if (subject.outage || (previous && !subject.mayHaveRecoveredSince(previous)))
      context.fail('one page', `${subject.id} has two episodes for one outage`);
    const { labels, timeoutMs, graceMs, diedAt } = subject;
    const opened = { at, calmMs };
    subject.outage = { id, reason, lastSeen, heldBy, subject, labels, timeoutMs, graceMs, diedAt, opened };
    this.#dueSince.delete(subject);
    this.all.set(id, subject.outage);
    return subject.outage;
  }

  #ended(outage: Outage, at: number) {
    const { context, calmMs } = this.#history;
    const { subject } = outage;
    context.note('episode ends', `${subject.id} ${outage.id}`);
    if (!subject.removed && !subject.mayHaveRecoveredSince(outage))
      context.fail('closes what it opens', `${outage.id} ended while ${subject.id} was still down`);
    outage.ended = { at, calmMs };
    subject.outage = undefined;
  }

  #checkOpening(subject: Subject) {
    const { context, calmMs } = this.#history;
    const since = this.#dueSince.get(subject) ?? calmMs;
    if (!subject.removed && subject.isDue()) this.#dueSince.set(subject, since);
    else this.#dueSince.delete(subject);
    if (this.#dueSince.has(subject) && calmMs - since > LATENESS_MS)
      context.fail('no missed page', `${subject.id} is past its deadline, with no episode`);
  }

  #checkEnd(outage: Outage) {
    const { context, calmMs } = this.#history;
    const { id, subject } = outage;
    const isOver = subject.removed || subject.hasRecoveredSince(outage);
    outage.overAtCalm = isOver ? (outage.overAtCalm ?? calmMs) : undefined;
    if (calmMs - (outage.overAtCalm ?? calmMs) > this.#sweepMs + LATENESS_MS)
      context.fail('closes what it opens', `${id} is still open, though ${subject.id} is back or gone`);
  }
}
