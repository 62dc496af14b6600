import type { Request } from './inbox/channel.js';
import type { Evidence } from './rules/evidence.js';
import { type History, UNNOTICED_MS } from './truth/history.js';
import { alwaysMatched, type Episode, everMatched, type Labels, type Moment } from './truth/subject.js';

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

function triggerOf(reason: string) {
  return ['failure', 'overrun'].includes(reason) ? 'job.failed' : 'worker.offline';
}

/** Judges what rules do, and what they do not. */
export class Firings {
  readonly rules: RuleRecord[] = [];
  /** By rule and episode. */
  readonly all = new Map<string, FiringRow & { at: number; key?: string }>();
  /** The times under the kill switch. */
  readonly #stops: { from: number; to: number }[] = [];
  /** Rules hear of an outage once nothing but a pool holds it. This is since when that has surely been so. */
  readonly #freeSince = new Map<Episode, Moment>();
  readonly #wasHeld = new Set<Episode>();
  readonly #history: History;
  readonly #evidence: Evidence;
  #lastFiredCalmMs = -Infinity;

  constructor(evidence: Evidence) {
    this.#history = evidence.history;
    this.#evidence = evidence;
  }

  /** Call the result when the rules resume. */
  stopped() {
    const stop = { from: this.#history.now, to: Infinity };
    this.#stops.push(stop);
    return () => (stop.to = this.#history.now);
  }

  /** Takes the table as a transaction left it. */
  observe(rows: FiringRow[]) {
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
    const ended = this.#evidence.world.episodes.get(id)?.ended;
    if (rule.trigger !== 'worker.online' && ended && calmMs - ended.calmMs > PROMPT_MS)
      context.fail('governed rules', `${channel} is called long after ${id} ended`);
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { context, calmMs } = this.#history;
    let settled = true;
    if (this.rules.length === 0) return true;
    for (const episode of this.#evidence.world.episodes.values()) {
      this.#followHolds(episode);
      for (const rule of this.rules) {
        const event = this.#owedSince(rule, episode);
        if (!event || this.all.has(`${rule.id} ${episode.id}`)) continue;
        if (this.#stops.some(({ to }) => to >= episode.opened.at)) continue;
        // Firings are made one at a time, so on a slow database one waits for those before it.
        if (calmMs - Math.max(event.calmMs, this.#lastFiredCalmMs) <= PROMPT_MS) settled = false;
        else context.fail('governed rules', `${rule.name} has not fired for ${episode.id}`);
      }
    }
    return settled;
  }

  #followHolds(episode: Episode) {
    const { holds } = this.#evidence;
    const { ended, reason, subject, opened } = episode;
    const since = this.#freeSince.get(episode);
    if (ended && (since || this.#wasHeld.has(episode))) return;
    const isBehindParent =
      reason.current !== 'failure' && (holds.mayAwaitParent(episode) || holds.parentEpisodeOf(episode));
    const wasEdited =
      Math.max(subject.labels.changedAt, subject.parent?.changedAt ?? -Infinity) >= opened.at - 500;
    if (wasEdited && !since) this.#wasHeld.add(episode);
    if (holds.mayBeSilenced(episode) || isBehindParent) {
      this.#wasHeld.add(episode);
      this.#freeSince.delete(episode);
    } else if (!since) this.#freeSince.set(episode, this.#history.moment);
  }

  /** When the rule's trigger happened for this episode, if it surely has. */
  #owedSince({ trigger, selector }: RuleRecord, episode: Episode) {
    const { subject, opened, ended, reason } = episode;
    const since = this.#freeSince.get(episode);
    if (!since || !alwaysMatched(subject, selector, opened.at - 500)) return undefined;
    if (ended && this.#wasHeld.has(episode) && ended.calmMs - since.calmMs < PROMPT_MS) return undefined;
    if (trigger === 'worker.online') return ended;
    if (reason.changedAt < 0) return triggerOf(reason.current) === trigger ? since : undefined;
    return trigger === 'job.failed' && since.at < reason.changedAt ? this.#turnedAt(episode) : undefined;
  }

  #turnedAt({ reason }: Episode) {
    const { calmMs, now } = this.#history;
    return this.#history.calmAgo(PROMPT_MS) > reason.changedAt
      ? { at: 0, calmMs: -Infinity }
      : { at: now, calmMs };
  }

  #mayFire({ trigger, selector }: RuleRecord, episode: Episode) {
    const { subject, opened, ended, reason } = episode;
    const hold = this.#evidence.holds.sureHold(episode);
    if (!everMatched(subject, selector, opened.at - 500) || (hold && hold !== 'pool')) return false;
    return trigger === 'worker.online'
      ? ended
      : reason.ever(-Infinity, (each) => triggerOf(each) === trigger);
  }

  #fired(row: FiringRow) {
    const { context, now, steps } = this.#history;
    const { ruleId, episodeId, outcome } = row;
    const rule = this.rules.find(({ id }) => id === ruleId);
    const episode = this.#evidence.world.episodes.get(episodeId);
    if (!rule || !episode) throw new Error(`${ruleId} fired for ${episodeId}, and one of them is unknown`);
    context.note(`firing ${outcome}`, `${rule.name} ${episodeId}`);
    const earlier = [...this.all.values()].filter((other) => other.ruleId === ruleId);
    this.all.set(`${ruleId} ${episodeId}`, { ...row, at: now });
    this.#lastFiredCalmMs = this.#history.calmMs;
    const fail = (detail: string) => context.fail('governed rules', `${rule.name} ${detail}`);
    if (!this.#mayFire(rule, episode)) fail(`fires for ${episodeId}, which is held or does not match`);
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
