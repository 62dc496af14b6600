import { type History, UNNOTICED_MS } from './history.js';
import { hasLabels, type Labels, type Moment, type Outage, type Outages } from './outages.js';
import type { Request } from './pages.js';

/** Calm time for a trigger to be acted on, after an error or two. */
const PROMPT_MS = 10_000;
/** A call that had already left when it was withdrawn. */
const IN_FLIGHT_MS = 50;

/** A row of `stillhere_firings` that has an outcome. */
export interface FiringRow {
  ruleId: string;
  episodeId: string;
  outcome: string;
}

export interface RuleRecord {
  id: string;
  name: string;
  trigger: string;
  selector: Labels;
  maxFirings: number;
  windowMs: number;
  /** Since when it has been in dry-run, if it is. */
  drySince: number | undefined;
}

/** Judges what rules do, and what they do not. */
export class Firings {
  readonly rules: RuleRecord[] = [];
  /** By rule and episode. */
  readonly all = new Map<string, FiringRow & { at: number; key?: string }>();
  /** The times under the kill switch. */
  readonly #stops: { from: number; to: number }[] = [];
  /** Rules hear of an outage once nothing but a pool holds it. */
  readonly #heard = new Map<Outage, Moment>();
  readonly #history: History;
  readonly #outages: Outages;

  constructor(history: History, outages: Outages) {
    this.#history = history;
    this.#outages = outages;
  }

  /** Call the result when the rules resume. */
  stopped() {
    const stop = { from: this.#history.now, to: Infinity };
    this.#stops.push(stop);
    return () => (stop.to = this.#history.now);
  }

  /** Takes the table as a transaction left it, and the outages whose hold it changed. */
  observe(rows: FiringRow[], changed: Outage[]) {
    const { now, calmMs } = this.#history;
    for (const outage of changed) {
      if ([null, 'pool'].includes(outage.heldBy) && !this.#heard.has(outage))
        this.#heard.set(outage, { at: now, calmMs });
    }
    for (const row of rows) if (!this.all.has(`${row.ruleId} ${row.episodeId}`)) this.#fired(row);
  }

  received({ channel, key, body, sender, outcome }: Request) {
    const { context, now, calmMs } = this.#history;
    const { ruleId, episodes } = JSON.parse(body).data;
    const [{ id }] = episodes;
    context.note(`call ${outcome}`, `${sender.name} to ${channel}: ${id} ${key}`);
    const rule = this.rules.find((each) => each.id === ruleId);
    const firing = this.all.get(`${ruleId} ${id}`);
    if (!rule || firing?.outcome !== 'executed')
      return context.fail('governed rules', `${channel} is called for ${id}, with no firing`);
    if ((firing.key ??= key) !== key) context.fail('governed rules', `${channel} has two calls for ${id}`);
    if (sender.troubledUntil >= now - IN_FLIGHT_MS) return;
    const stop = this.#stops.find(({ from }) => from > firing.at);
    if (Math.min(stop?.from ?? Infinity, rule.drySince ?? Infinity) < now - IN_FLIGHT_MS)
      context.fail('governed rules', `${channel} is called after dry-run or the kill switch`);
    const ended = this.#outages.all.get(id)?.ended;
    if (rule.trigger !== 'worker.online' && ended && calmMs - ended.calmMs > PROMPT_MS)
      context.fail('governed rules', `${channel} is called long after ${id} ended`);
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { context, calmMs } = this.#history;
    let settled = true;
    for (const rule of this.rules) {
      for (const outage of this.#heard.keys()) {
        const event = this.#eventFor(rule, outage);
        if (!event || this.all.has(`${rule.id} ${outage.id}`)) continue;
        if (this.#stops.some(({ to }) => to >= event.at)) continue;
        settled = false;
        if (calmMs - event.calmMs > PROMPT_MS)
          context.fail('governed rules', `${rule.name} has not fired for ${outage.id}`);
      }
    }
    return settled;
  }

  /** When the rule's trigger happened for this outage, if it has. */
  #eventFor({ trigger, selector }: RuleRecord, outage: Outage) {
    const heard = this.#heard.get(outage);
    if (!heard || !hasLabels(outage.labels, selector)) return undefined;
    if (trigger === 'worker.online') return outage.ended;
    return ['failure', 'overrun'].includes(outage.reason) === (trigger === 'job.failed') ? heard : undefined;
  }

  #fired(row: FiringRow) {
    const { context, now, steps } = this.#history;
    const { ruleId, episodeId, outcome } = row;
    const rule = this.rules.find(({ id }) => id === ruleId);
    const outage = this.#outages.all.get(episodeId);
    if (!rule || !outage) throw new Error(`${ruleId} fired for ${episodeId}, and one of them is unknown`);
    context.note(`firing ${outcome}`, `${rule.name} ${episodeId}`);
    const earlier = [...this.all.values()].filter((other) => other.ruleId === ruleId);
    this.all.set(`${ruleId} ${episodeId}`, { ...row, at: now });
    const fail = (detail: string) => context.fail('governed rules', `${rule.name} ${detail}`);
    if (!this.#eventFor(rule, outage)) fail(`fires for ${episodeId}, which is held or does not match`);
    if (this.#stops.at(-1)?.to === Infinity) fail('fires under the kill switch');
    if ((outcome === 'dry_run') !== (rule.drySince !== undefined)) fail(`has the outcome ${outcome}`);
    const executed = earlier.filter((other) => other.outcome === 'executed');
    const counted = earlier.filter((other) => ['executed', 'no_target'].includes(other.outcome ?? ''));
    if (outcome === 'breaker_open' && counted.length < rule.maxFirings) fail('trips too early');
    // A firing is counted a moment before its commit, and a short step forwards looks like time passing.
    const windowMs = rule.windowMs - (steps.length + 1) * UNNOTICED_MS;
    const recent = executed.filter(({ at }) => at > now - windowMs && !this.#wasHeldUp(at));
    if (outcome === 'executed' && recent.length >= rule.maxFirings) fail('fires past its breaker');
  }

  #wasHeldUp(committedAt: number) {
    return this.#history.blackouts.some(({ to }) => to === committedAt);
  }
}
