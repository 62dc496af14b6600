import type { History } from './history.js';
import type { Outage, Outages } from './outages.js';
import { PROMPT_MS, patienceMs, type Request } from './pages.js';

const FIRST_MINUTE_MS = 60_000;
/** A resolution waits for agents that are silent and not confirmed yet, and for the next look at them. */
const RESOLUTION_MS = 30_000;
/** A message leaves this soon after it was composed, unless its replica is in trouble. */
const LEAVES_MS = 50;

/** What PagerDuty holds under one dedup key. */
interface Alert {
  open: boolean;
  /** The different triggers since it last opened. */
  triggers: { body: string; at: number }[];
  resolveWasTried: boolean;
}

/** Judges what PagerDuty shows. The grouping is read from the database, and judged too. */
export class Incidents {
  readonly #history: History;
  readonly #outages: Outages;
  readonly #alerts = new Map<string, Alert>();
  readonly #requests: Request[] = [];
  readonly #covered = new Set<Outage>();
  readonly #judged = new Set<Outage>();
  /** The calm time since which a trigger for an outage, or the resolution of an alert, has been owed. */
  readonly #owedSince = new Map<Outage | Alert, number>();

  constructor(history: History, outages: Outages) {
    this.#history = history;
    this.#outages = outages;
  }

  received(request: Request) {
    const { context, now } = this.#history;
    const { body, sender, outcome, taken } = request;
    const { dedup_key: key, event_action: action, payload } = JSON.parse(body);
    context.note(`${action} ${outcome}`, `${sender.name}: ${key} ${payload?.summary ?? ''}`);
    // A replica that thaws sends what it had in hand, however late. No lease can prevent that.
    const isStale =
      sender.troubledUntil >= now - LEAVES_MS && this.#requests.some((sent) => sent.body === body);
    this.#requests.push(request);
    if (isStale && this.#requests.slice(0, -1).some((sent) => sent.body === body && sent.taken)) return;
    const members = this.#membersOf(key);
    if (members.length === 0) context.fail('no false page', `${key} has no outage`);
    const alert = this.#alerts.get(key) ?? { open: false, triggers: [], resolveWasTried: false };
    this.#alerts.set(key, alert);
    if (action === 'resolve') this.#checkResolution(key, alert, members);
    alert.resolveWasTried = action === 'resolve';
    if (!taken) return;
    if (action === 'trigger') this.#triggered(key, alert, members, body);
    // An outage can join an open incident and end it between two checks.
    if (alert.open) for (const member of members) this.#covered.add(member);
    alert.open = action === 'trigger';
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { context, calmMs } = this.#history;
    const limitMs = patienceMs(this.#history, this.#requests) + PROMPT_MS;
    const isLate = (what: Outage | Alert, isOwed: boolean, extraMs = 0) => {
      const since = this.#owedSince.get(what) ?? calmMs;
      if (isOwed) this.#owedSince.set(what, since);
      else this.#owedSince.delete(what);
      return isOwed && calmMs - since > limitMs + extraMs;
    };
    for (const outage of this.#outages.all.values()) {
      if (!outage.announced) continue;
      if (outage.grouped && !this.#judged.has(outage)) this.#checkGrouping(outage);
      const isOpen = this.#alerts.get(outage.grouped?.incident ?? '')?.open;
      if (isOpen) this.#covered.add(outage);
      if (isLate(outage, !isOpen && !(outage.ended && this.#covered.has(outage))))
        context.fail('no missed page', `no open incident covers ${outage.id}`);
    }
    for (const [key, alert] of this.#alerts) {
      const members = this.#membersOf(key);
      const isOver = members.every(
        ({ ended, subject }) => ended && (!subject.stableMs || (!subject.outage && subject.isAtRest())),
      );
      const stableMs = Math.max(...members.map(({ subject }) => subject.stableMs ?? 0));
      if (isLate(alert, alert.open && isOver, RESOLUTION_MS + stableMs))
        context.fail('closes what it opens', `${key} is still open, though all its agents are back`);
    }
    return this.#owedSince.size === 0;
  }

  #membersOf(key: string) {
    return [...this.#outages.all.values()].filter(({ grouped }) => grouped?.incident === key);
  }

  #triggered(key: string, alert: Alert, members: Outage[], body: string) {
    const { context, now, steps, disturbedUntil } = this.#history;
    if (!alert.open) {
      if (members.every((member) => member.ended && this.#covered.has(member)) && this.#wasUntroubled)
        context.fail('no false page', `${key} opens again, with nothing new`);
      alert.triggers = [];
    }
    for (const member of members) this.#covered.add(member);
    if (alert.triggers.some((trigger) => trigger.body === body)) return;
    alert.triggers.push({ body, at: now });
    // With the resolution, a third would make four. A delayed opening shortens the minute that the receiver sees.
    const [{ at: openedAt }] = alert.triggers;
    const isTimely =
      steps.length === 0 && disturbedUntil < openedAt && this.#requests.every(({ taken }) => taken);
    if (alert.triggers.length > 2 && now - openedAt < FIRST_MINUTE_MS - LEAVES_MS && isTimely)
      context.fail('one message', `${key} is triggered three times in its first minute`);
  }

  get #wasUntroubled() {
    return this.#requests.every(({ outcome, sender }) => outcome === 'accepted' && sender.troubledUntil < 0);
  }

  #checkResolution(key: string, alert: Alert, members: Outage[]) {
    const { context, now, steps, disturbedUntil } = this.#history;
    const lastTrigger = alert.triggers.at(-1);
    if (!lastTrigger) return context.fail('closes what it opens', `${key} is resolved, and was never opened`);
    if (alert.resolveWasTried) return;
    // An outage that joins after the resolution was composed opens the incident again.
    const composedAfter = disturbedUntil < lastTrigger.at ? now - LEAVES_MS : lastTrigger.at;
    for (const { id, grouped, ended, subject } of members) {
      if (!grouped || grouped.at >= composedAfter) continue;
      if (!ended) context.fail('closes what it opens', `${key} is resolved while ${id} is open`);
      else if (!subject.removed && steps.length === 0 && now - ended.at < (subject.stableMs ?? 0))
        context.fail('closes what it opens', `${key} is resolved before ${subject.id} is stable`);
    }
  }

  #checkGrouping(outage: Outage) {
    const { context, steps } = this.#history;
    const { id, subject, announced, grouped } = outage;
    this.#judged.add(outage);
    if (steps.length > 0 || !announced) return;
    const previous = this.#outages.of(subject).findLast((other) => other.opened.at < outage.opened.at);
    if (previous?.grouped && previous.ended && announced.at - previous.ended.at < (subject.stableMs ?? 0)) {
      context.note('flap', id);
      if (previous.grouped.incident !== grouped?.incident)
        context.fail('one page', `${id} is a new incident, within the stable period`);
    }
    const twin = [...this.#judged].find(
      (other) => this.#haveOneCause(outage, other) && other.grouped?.incident !== grouped?.incident,
    );
    if (twin) context.fail('one message', `${id} and ${twin.id} have one cause and two incidents`);
  }

  /** Alike agents that died in one instant, with no other death so near that it might claim one of them. */
  #haveOneCause(a: Outage, b: Outage) {
    const isAlike = [a, b].every(
      ({ reason, diedAt, timeoutMs, labels, subject }) =>
        reason === 'silence' &&
        !subject.stableMs &&
        diedAt === a.diedAt &&
        timeoutMs === a.timeoutMs &&
        labels.zone === a.labels.zone,
    );
    if (!isAlike || Math.abs(a.lastSeen - b.lastSeen) > a.timeoutMs / 3) return false;
    return [...this.#outages.all.values()].every(
      ({ diedAt, lastSeen }) => diedAt === a.diedAt || Math.abs(lastSeen - a.lastSeen) > 2 * a.timeoutMs,
    );
  }
}
