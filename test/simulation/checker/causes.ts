import type { Holds } from './holds.js';
import type { Thread } from './inbox/people.js';
import { JobRecord } from './truth/job.js';
import { type Cause, type Episode, everMatched, type Span, type Subject } from './truth/subject.js';
import type { World } from './truth/world.js';

/** So many subjects with the same trouble within so long are taken to have one cause. */
const CROWD = 5;
const CROWD_MS = 10_000;
/** Deadlines of one kind that pass within this of one another may be told together. */
const MOMENT_MS = 3000;

function distanceOf(a: Span, b: Span) {
  return Math.max(0, a.from - b.to, b.from - a.to);
}

function wasEver({ reason }: Episode, wanted: string) {
  return reason.ever(-Infinity, (each) => each === wanted);
}

/** Whether the agent was silent at about that time. */
function overlaps({ began, ended }: Episode, time: number) {
  return began.from <= time + MOMENT_MS && time - MOMENT_MS <= (ended?.at ?? Infinity);
}

/** Jobs with the same labels that report the same thing. */
function failedAlike(a: Subject, b: Subject) {
  if (!(a instanceof JobRecord && b instanceof JobRecord) || !everMatched(a, b.labels.current, 0))
    return false;
  return a.failures.some(({ detail }) => b.failures.some((failure) => failure.detail === detail));
}

/** Which outages may have one cause, and which surely have. Between the two, any grouping is right. */
export class Causes {
  readonly #world: World;
  readonly #holds: Holds;
  readonly #kin = new Map<object, { stamp: string; kin: Set<Episode> }>();

  constructor(world: World, holds: Holds) {
    this.#world = world;
    this.#holds = holds;
  }

  /** All that may share a cause with what the thread has named. It is worked out anew only when it can have changed. */
  kinOf(thread: Thread) {
    const { episodes, history } = this.#world;
    const stamp = `${thread.named.size} ${episodes.size} ${Math.floor(history.now / 2000)}`;
    const known = this.#kin.get(thread);
    if (known?.stamp === stamp) return known.kin;
    const kin = this.relativesOf(thread.named.size > 0 ? thread.named.keys() : thread.implied);
    this.#kin.set(thread, { stamp, kin });
    return kin;
  }

  /** These episodes, and all that may share a cause with them, directly or through others. */
  relativesOf(episodes: Iterable<Episode>) {
    const all = [...this.#world.episodes.values(), ...this.#unconfirmed()];
    const kin = new Set(episodes);
    for (const member of kin)
      for (const other of all)
        if (!kin.has(other) && (this.#mayLead(member, other) || this.#mayLead(other, member))) kin.add(other);
    return kin;
  }

  /** Whether the blow was all that happened, up to that time, so that nothing can muddle what it explains. */
  isClean(cause: Cause, until: number) {
    const { history, silences, agents, subjects } = this.#world;
    const windowMs = Math.max(...agents.map(({ timeoutMs, graceMs }) => timeoutMs + graceMs));
    const from = cause.at - windowMs;
    if (!history.isSmoothSince(cause.at - windowMs / 3)) return false;
    // Other trouble nearby may claim one of them, and a return or an edit may take away what they share.
    const isMuddled = agents.some(
      ({ deaths, editedAt, firstBeatAt }) =>
        editedAt >= from ||
        (firstBeatAt > cause.at && firstBeatAt < until) ||
        deaths.some((death) =>
          death.cause === cause ? death.until < until + 1000 : death.at < until && death.until > from,
        ),
    );
    const isEdited = subjects.some(
      (subject) =>
        Math.max(subject.labels.changedAt, subject.parent?.changedAt ?? -Infinity) >= from ||
        (subject.removed && subject.offlineAt >= from) ||
        silences.mayCover(subject, from - windowMs),
    );
    return !isMuddled && !isEdited;
  }

  /** Why the two must be one incident, if they must. */
  sureCause(a: Episode, b: Episode) {
    const [cause, other] = [this.#plainCauseOf(a), this.#plainCauseOf(b)];
    if (!cause || cause !== other || !this.isClean(cause, this.#world.history.now)) return undefined;
    if (cause.labels) return `${JSON.stringify(cause.labels)} was lost`;
    const isInStep =
      a.began.to - b.began.from < a.timeoutMs / 3 && b.began.to - a.began.from < a.timeoutMs / 3;
    const isAlike = a.timeoutMs === b.timeoutMs && a.subject.kind === 'agent' && b.subject.kind === 'agent';
    return isInStep && isAlike && !this.#mayBeStorm(cause) ? 'they fell silent within a beat' : undefined;
  }

  /** A storm may leave out agents that lack its label. */
  #mayBeStorm(cause: object) {
    return (
      this.#world.agents.filter(({ deaths }) => deaths.some((death) => death.cause === cause)).length >= 10
    );
  }

  #plainCauseOf(episode: Episode) {
    const { subject, reason, began, cause } = episode;
    const { agents, pools } = this.#world;
    // An outage that comes out of a hold starts afresh.
    if (subject.episodes[0] !== episode || this.#holds.mayHaveBeenReleased(episode)) return undefined;
    if (reason.current === 'silence') return cause;
    const pool = pools.find((each) => each === subject);
    const isMissedRun = reason.current === 'missed_run';
    const dead = agents.filter(({ running, cause: its }) => !running && its?.labels);
    const labels = dead[0]?.cause?.labels ?? {};
    const holders = agents.filter((agent) => agent.acknowledged && everMatched(agent, labels, 0));
    if (pool && pool.settings.changedAt < 0)
      return dead.find((agent) => everMatched(agent, pool.selector, 0) && pool.armedAt < agent.diedAt - 2000)
        ?.cause;
    if (!isMissedRun || dead.length === 0 || holders.length < 2 || !everMatched(subject, labels, 0))
      return undefined;
    const isLost = holders.every(
      ({ running, diedAt, timeoutMs }) =>
        !running && diedAt + timeoutMs + 500 < episode.opened.at && diedAt < began.from,
    );
    return isLost ? dead[0].cause : undefined;
  }

  /** Agents that were silent and came back in their grace, or may still, link others all the same. */
  #unconfirmed(): Episode[] {
    return this.#world.agents.flatMap((agent) => agent.deaths.map((death) => agent.silenceAfter(death)));
  }

  #mayLead(a: Episode, b: Episode) {
    const { history, episodes } = this.#world;
    if (a.subject === b.subject) return a.subject.stableMs !== undefined;
    const distanceMs = distanceOf(a.began, b.began);
    const [first, last] = [Math.min(a.began.from, b.began.from), Math.max(a.began.to, b.began.to)];
    const isBlurred = history.steps.length > 0 || history.wasDisturbed(first, last);
    if (this.#mayBeReleased(a) && this.#mayBeReleased(b)) return true;
    if (this.#mayHold(a.subject, b)) return true;
    if (wasEver(a, 'silence') && wasEver(b, 'silence'))
      return isBlurred || distanceMs <= Math.max(a.timeoutMs + a.graceMs, b.timeoutMs + b.graceMs);
    if ((wasEver(a, 'missed_run') || wasEver(a, 'overrun')) && wasEver(b, 'silence'))
      return (
        (isBlurred || overlaps(b, a.opened.at)) &&
        a.subject.labels.ever(0, (labels) =>
          Object.entries(labels).some(([name, value]) => everMatched(b.subject, { [name]: value }, 0)),
        )
      );
    if (wasEver(a, 'missed_run') && wasEver(b, 'missed_run') && a.graceMs === b.graceMs) return true;
    const apartMs =
      isBlurred || history.wasDisturbed(a.opened.at, b.opened.at) ? 0 : Math.abs(a.opened.at - b.opened.at);
    const areBoth = (reason: string) => wasEver(a, reason) && wasEver(b, reason);
    if (['overrun', 'never_seen', 'pool_below_minimum'].some(areBoth) && apartMs <= MOMENT_MS) return true;
    if (areBoth('failure') && failedAlike(a.subject, b.subject)) return true;
    const crowd = [...episodes.values()].filter(
      (other) =>
        other.reason.ever(-Infinity, (reason) => wasEver(a, reason) && wasEver(b, reason)) &&
        (isBlurred || Math.abs(other.opened.at - a.opened.at) <= 2 * CROWD_MS),
    );
    return new Set(crowd.map(({ subject }) => subject)).size >= CROWD;
  }

  #mayBeReleased(episode: Episode) {
    return this.#holds.mayHaveLapsed(episode);
  }

  #mayHold(holder: Subject, { subject }: Episode) {
    const pool = this.#world.pools.find((each) => each === holder);
    if (pool) return subject.kind === 'agent' && everMatched(subject, pool.selector, 0);
    return subject.parent?.ever(0, (parent) => parent === holder) ?? false;
  }
}
