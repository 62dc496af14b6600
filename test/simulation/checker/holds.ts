import { AgentRecord } from './truth/agents.js';
import type { PoolRecord } from './truth/pool.js';
import { alwaysMatched, type Episode, everMatched, type Span, type Subject } from './truth/subject.js';
import type { World } from './truth/world.js';

/** A heartbeat's time is known to within this. */
const BLUR_MS = 500;
/** A hold lapses within this much calm time of a change. */
export const LAPSE_MS = 7000;

/**
 * What may rightly keep an outage from a channel, and what surely must. Between the two, both a page and none
 * are right.
 */
export class Holds {
  readonly #world: World;
  /** The last time when an episode's parent may have been offline with it, and the last when it was only quiet. */
  readonly #parentOfflineAt = new Map<Episode, number>();
  readonly #parentQuietAt = new Map<Episode, number>();

  readonly #held = new Map<Episode, string>();
  readonly #lapsed = new Set<Episode>();

  constructor(world: World) {
    this.#world = world;
  }

  sample() {
    const { subjects, history } = this.#world;
    for (const { episode, parent: link } of subjects) {
      const parent = link?.current;
      if (!episode || !(parent instanceof AgentRecord) || parent.removed) continue;
      // The child may be confirmed only after its parent is back.
      const { began, ended } = parent.episodes.at(-1) ?? {};
      if (
        began &&
        ended &&
        !this.#parentOfflineAt.has(episode) &&
        this.mayHaveFallenWith(episode, began, parent)
      )
        this.#parentOfflineAt.set(episode, ended.at);
      if (!this.mayHaveFallenWith(episode, parent.episode?.began ?? parent.troubleBegan(), parent)) continue;
      // A parent whose heartbeats were all lost is still new, and nothing waits for it for long.
      if (!parent.acknowledged && !parent.episode && history.calmMs - episode.opened.calmMs > 60_000)
        continue;
      const isOffline = history.steps.length > 0 ? !parent.running || parent.episode : parent.mayBeOffline();
      const isQuiet = !parent.running || history.calmMs - episode.opened.calmMs < parent.timeoutMs;
      if (isOffline) this.#parentOfflineAt.set(episode, history.now);
      if (isQuiet && !parent.episode && parent.mayHaveBeatenSince(0))
        this.#parentQuietAt.set(episode, history.now);
    }
    for (const { episode } of subjects) if (episode && !this.#lapsed.has(episode)) this.#noteLapse(episode);
  }

  /** A silence, or the fresh window after one. */
  mayBeSilenced(episode: Episode) {
    const { subject } = episode;
    const from = this.#freshSince(episode);
    const pool = this.#world.pools.find((each) => each === subject);
    return (
      this.#world.silences.mayCover(subject, from) ||
      (pool !== undefined && this.mayLeanOnSilence(pool, from))
    );
  }

  /** It waits to see whether its parent is down too, or has its fresh window after the parent's return. */
  mayAwaitParent(episode: Episode) {
    const { history } = this.#world;
    const parent = episode.subject.parent?.current;
    if ((this.#parentQuietAt.get(episode) ?? -Infinity) >= history.now - BLUR_MS) return true;
    const offlineAt = this.#parentOfflineAt.get(episode);
    if (!parent || offlineAt === undefined || this.parentEpisodeOf(episode)) return false;
    // A parent that came back, however briefly, earns it.
    return offlineAt >= this.#freshSince(episode);
  }

  /** The open episode of its parent, if that may explain it. */
  parentEpisodeOf(episode: Episode) {
    const parent = episode.subject.parent?.current;
    const open = parent?.episode;
    return open && this.mayHaveFallenWith(episode, open.began, parent) ? open : undefined;
  }

  /** The pools that may stand in for it. */
  poolsOf({ subject, reason }: Episode) {
    if (reason.current !== 'silence') return [];
    const { pools, history } = this.#world;
    return pools.filter(
      ({ removed, armedAt, settings, selector }) =>
        !removed &&
        armedAt <= history.now &&
        !settings.current.pageMembers &&
        everMatched(subject, selector, history.now - BLUR_MS),
    );
  }

  /** Whether a hold on it may have ended while it was still down. */
  mayHaveLapsed(episode: Episode) {
    return this.#lapsed.has(episode) || episode.subject.labels.changedAt >= episode.opened.at;
  }

  /** Whether a pool may have let go of it, because a person changed or removed the pool. */
  mayHaveBeenReleased({ subject, opened }: Episode) {
    return this.#world.pools.some(
      ({ selector, settings, removed }) =>
        everMatched(subject, selector, 0) && (removed || settings.changedAt >= opened.at),
    );
  }

  /** Whether anything may have held it at any time. */
  mayHaveBeenHeld(episode: Episode) {
    const { subject, opened, timeoutMs, graceMs } = episode;
    const { silences, pools, history } = this.#world;
    const from = history.isSmoothSince(opened.at - 3 * timeoutMs)
      ? opened.at - timeoutMs - graceMs - BLUR_MS
      : 0;
    if (silences.mayCover(subject, from) || this.#parentOfflineAt.has(episode)) return true;
    if (this.#parentQuietAt.has(episode) || (subject.parent?.changedAt ?? -1) >= from) return true;
    return pools.some((pool) =>
      pool === subject ? this.mayLeanOnSilence(pool, from) : everMatched(subject, pool.selector, from),
    );
  }

  mayHaveFallenWith(child: Episode, parentBeat: Span, parent: Subject) {
    const { began, timeoutMs, graceMs } = child;
    const { history } = this.#world;
    if (history.steps.length > 0) return true;
    // A first heartbeat, or the end of a run, could have come at any time before the confirmation.
    const firstChance = ['never_seen', 'overrun'].includes(child.reason.current) ? child.opened.at : began.to;
    // A parent that came back and died again gave it no more than a fresh window.
    const returns = parent.episodes.flatMap(({ ended }) =>
      ended && ended.at > began.from && ended.at <= parentBeat.to + 5 * BLUR_MS ? [ended.at] : [],
    );
    const lastChance = this.#parentOfflineAt.has(child) ? Math.max(firstChance, ...returns) : firstChance;
    const parentTimeoutMs = Math.max(parent.timeoutMs, parent.episode?.timeoutMs ?? 0);
    const windowMs = Math.max(timeoutMs + graceMs, child.subject.timeoutMs + child.subject.graceMs);
    return (
      history.calmBetween(parentBeat.to, began.from) <= parentTimeoutMs + BLUR_MS &&
      history.calmBetween(lastChance, parentBeat.from) <= windowMs + BLUR_MS
    );
  }

  /** What has surely held it ever since it opened, if anything has. */
  sureHold(episode: Episode) {
    if (this.#isSilenced(episode)) return 'silence';
    if (this.#isBehindParent(episode)) return 'parent';
    return this.#isCoveredByPool(episode) ? 'pool' : undefined;
  }

  #noteLapse(episode: Episode) {
    const parent = this.parentEpisodeOf(episode);
    const pools = this.poolsOf(episode);
    const holders = [...pools.map(({ name }) => name), parent?.id].join();
    const isPassing = [episode, parent, ...pools.map((pool) => pool.episode)].some(
      (each) => each && this.mayBeSilenced(each),
    );
    const before = this.#held.get(episode);
    if (isPassing || this.mayAwaitParent(episode) || (before && before !== holders))
      this.#lapsed.add(episode);
    if (parent && this.poolsOf(parent).length > 0) this.#lapsed.add(episode);
    this.#held.set(episode, holders);
  }

  /** The start of a fresh window that would end now, with its allowance if there may have been a gap. */
  #freshSince({ timeoutMs, graceMs, subject }: Pick<Episode, 'timeoutMs' | 'graceMs' | 'subject'>) {
    const { history } = this.#world;
    const windowMs = Math.max(timeoutMs + graceMs, subject.timeoutMs + subject.graceMs) + BLUR_MS;
    const from = history.calmAgo(windowMs);
    return history.disturbedUntil < from ? from : history.calmAgo(windowMs + timeoutMs);
  }

  /** It may meet its minimum, or lately may have, with its silenced members counted as alive. */
  mayLeanOnSilence(
    pool: PoolRecord,
    from = this.#freshSince({ timeoutMs: pool.timeoutMs, graceMs: pool.graceMs, subject: pool }),
  ) {
    const { agents, silences } = this.#world;
    const isSilencedMember = (agent: Subject) =>
      agent.offlineAt >= from && everMatched(agent, pool.selector, from) && silences.mayCover(agent, from);
    return pool.excusedAt >= from && agents.some(isSilencedMember);
  }

  #isSilenced({ subject, opened, reason, timeoutMs, graceMs }: Episode) {
    const { silences, pools } = this.#world;
    const isPlain = subject instanceof AgentRecord && subject.editedAt < 0 && reason.current === 'silence';
    if (silences.cover(subject, opened.at - BLUR_MS, isPlain ? timeoutMs + graceMs - BLUR_MS : 0))
      return true;
    return pools.some(
      (pool) =>
        pool === subject &&
        pool.unexcusedAt < opened.at - 2000 &&
        pool.fullAt < opened.at &&
        !pool.removed &&
        pool.episode,
    );
  }

  #isBehindParent(episode: Episode): boolean {
    const { history, silences, pools } = this.#world;
    const { subject, reason, began, opened, timeoutMs, graceMs } = episode;
    const parent = subject.parent?.current;
    if (!(parent instanceof AgentRecord) || parent.removed || reason.current !== 'silence') return false;
    if ((subject.parent?.changedAt ?? 0) >= began.from || !history.isSmoothSince(began.from - timeoutMs))
      return false;
    const isPooled = pools.some(({ selector }) => everMatched(parent, selector, 0));
    if (isPooled || parent.editedAt >= 0 || silences.mayCover(parent, began.from - 3 * timeoutMs))
      return false;
    const last = parent.episodes.at(-1);
    const isOver = last?.ended && last.ended.at > opened.at;
    const beat = last && (isOver || !last.ended) ? last.began : parent.troubleBegan();
    if (!parent.acknowledged || last?.reason.current === 'never_seen') return false;
    const isTogether =
      began.to - beat.from < parent.timeoutMs - BLUR_MS && beat.to - began.from < timeoutMs - BLUR_MS;
    // A parent that was not offline yet when the child was confirmed need not have held it.
    const wasOffline = (last?.opened.at ?? Infinity) <= opened.at || opened.at - beat.to > parent.timeoutMs;
    if (!isTogether || !wasOffline) return false;
    if (last?.ended && isOver)
      return history.now - last.ended.at < timeoutMs + graceMs - 2 * BLUR_MS - this.#endLagOf(last);
    return parent.episode !== undefined || opened.at - beat.to > parent.timeoutMs;
  }

  /** The fresh window may count from the parent's heartbeat, and its episode ends somewhat later. */
  #endLagOf({ ended, overAtCalm }: Episode) {
    return ended && overAtCalm !== undefined ? ended.calmMs - overAtCalm : 0;
  }

  #isCoveredByPool({ subject, reason, opened }: Episode) {
    const { pools, silences } = this.#world;
    const from = opened.at - BLUR_MS;
    return pools.some(
      (pool) =>
        reason.current === 'silence' &&
        !pool.removed &&
        pool.armedAt < from &&
        pool.settings.always(from, ({ pageMembers }) => !pageMembers) &&
        alwaysMatched(subject, pool.selector, from) &&
        !(pool.episodes.length > 0 && silences.mayCover(pool, 0)),
    );
  }
}
