import { AgentRecord } from './agents.js';
import type { History } from './history.js';
import { hasLabels, LATENESS_MS, type Labels, type Outage, type Outages } from './outages.js';
import type { PoolRecord } from './pool.js';

/** A pool that is removed lets go of its members within this. */
const POOL_REVIEW_MS = 60_000;

/** Its start and end are readings of the database's clock. */
export interface Silence {
  selector: Labels;
  start: number;
  end: number;
}

function parentOf({ subject }: Outage) {
  return subject instanceof AgentRecord ? subject.parent : undefined;
}

/** Nothing pages while a silence, a parent or a pool plainly explains it, and nothing is held for long without. */
export class Holds {
  readonly silences: Silence[] = [];
  pool: PoolRecord | undefined;
  readonly #history: History;
  readonly #outages: Outages;
  readonly #explainedAtCalm = new Map<Outage, number>();

  constructor(history: History, outages: Outages) {
    this.#history = history;
    this.#outages = outages;
  }

  /** Judges an outage that a transaction, begun at this time, has just opened, held anew or released. */
  judge(outage: Outage, at: number) {
    const { context } = this.#history;
    const { id, heldBy } = outage;
    if (heldBy === null) {
      if (outage.opened.at < at) context.note('hold lapses', id);
      const objection = this.#objectionOfSilence(outage, at) ?? this.#objectionOfParent(outage, at);
      if (objection) context.fail('no false page', `${id} pages ${objection}`);
      if (this.pool?.holds(outage)) context.fail('no false page', `${id} pages, though its pool stands in`);
      return;
    }
    context.note(`held by ${heldBy}`, id);
    const cause = {
      silence: this.#silencesOf(outage)[0],
      parent: parentOf(outage),
      pool: this.pool?.holds(outage),
    }[heldBy];
    if (!cause) context.fail('no missed page', `${id} is held by a ${heldBy} that it does not have`);
    if (outage.announced) context.fail('closes what it opens', `${id} is held after it was announced`);
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { context, calmMs, steps, now } = this.#history;
    const { time } = context.clock;
    const hasJustStepped = steps.some((step) => step.at > now - 1000);
    let settled = true;
    for (const outage of this.#outages.all.values()) {
      const { id, heldBy, ended, timeoutMs, graceMs } = outage;
      if (heldBy === null || ended) continue;
      const parent = parentOf(outage);
      const isLasting = this.pool?.holds(outage) || (parent?.outage && parent.outage.heldBy !== 'pool');
      const isExplained =
        isLasting ||
        hasJustStepped ||
        (parent && !parent.outage && !parent.removed && !parent.running && parent.mayHaveBeatenSince(0)) ||
        this.#silencesOf(outage).some(({ start, end }) => start <= time && time < end);
      const since = isExplained ? calmMs : (this.#explainedAtCalm.get(outage) ?? calmMs);
      this.#explainedAtCalm.set(outage, since);
      // A fresh window with its allowance, and the wait for a look before and after it.
      const limitMs = 3 * timeoutMs + 2 * graceMs + LATENESS_MS + (this.pool?.removed ? POOL_REVIEW_MS : 0);
      if (calmMs - since > limitMs) context.fail('no missed page', `${id} is still held by a ${heldBy}`);
      if (!isLasting) settled = false;
    }
    return settled;
  }

  #silencesOf({ labels }: Outage) {
    return this.silences.filter(({ selector }) => hasLabels(labels, selector));
  }

  #objectionOfSilence(outage: Outage, at: number) {
    const { context, now, steps } = this.#history;
    const { subject, reason, timeoutMs, graceMs } = outage;
    const { time } = context.clock;
    if (steps.some((step) => step.at >= at)) return undefined;
    for (const { start, end } of this.#silencesOf(outage)) {
      if (start > time - (now - at) || end <= start) continue;
      if (time < end) return 'inside a silence';
      const silentSince = reason === 'silence' && subject instanceof AgentRecord ? outage.lastSeen : Infinity;
      if (steps.length === 0 && silentSince < end && time - end < timeoutMs + graceMs)
        return `${time - end} ms after a silence, with no fresh window`;
    }
    return undefined;
  }

  #objectionOfParent(outage: Outage, at: number) {
    const { now, steps } = this.#history;
    const { subject, timeoutMs, graceMs } = outage;
    const parent = parentOf(outage);
    if (!parent || parent.removed || !(subject instanceof AgentRecord)) return undefined;
    const last = this.#outages.of(parent).at(-1);
    if (last?.heldBy === 'pool' || (this.pool && hasLabels(parent.labels, this.pool.labels)))
      return undefined;
    if (last && !last.ended && last.opened.at < at) return 'while its parent is down';
    if (steps.length > 0 || outage.reason !== 'silence' || !subject.acknowledged) return undefined;
    if (last?.ended && subject.lastAnswer.at < last.ended.at && now - last.ended.at < timeoutMs + graceMs)
      return `${now - last.ended.at} ms after its parent's return, with no fresh window`;
    const wentFirst = parent.acknowledged && !parent.mayHaveBeatenSince(subject.acknowledged.sentAt);
    return wentFirst && parent.timeoutMs <= timeoutMs ? 'though its parent fell silent first' : undefined;
  }
}
