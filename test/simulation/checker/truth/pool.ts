import type { AgentRecord } from './agents.js';
import type { History } from './history.js';
import type { Silences } from './silences.js';
import { type Episode, hasLabels, type Labels, type Subject } from './subject.js';
import { Track } from './track.js';

export interface PoolSettings {
  minCount?: number | null;
  minShare?: number | null;
  expected?: number | null;
  pageMembers?: boolean;
}

/** The least and the most that something can be. */
interface Bounds {
  least: number;
  most: number;
}

/** Bounds on a pool's count and on its expected size, from the members that are surely up and those that may be. */
export class PoolRecord implements Subject {
  readonly kind = 'pool';
  readonly labels: Track<Labels>;
  readonly settings: Track<PoolSettings>;
  readonly alive: Track<Bounds>;
  readonly size: Track<Bounds>;
  readonly episodes: Episode[] = [];
  episode: Episode | undefined;
  offlineAt = -Infinity;
  removed = false;
  /** When it first reached its minimum. */
  armedAt = Infinity;
  /** The last times when it may have met its minimum: as it is, and with its silenced members counted as alive. */
  fullAt = -Infinity;
  excusedAt = -Infinity;
  /** The last times when it may have fallen short, in the same two ways. */
  shortAt = -Infinity;
  unexcusedAt = -Infinity;
  /** The last time when it may have met its minimum with members that were late by less than its grace. */
  #lateAt = -Infinity;
  readonly #addedAt: number;
  readonly #learnt: Bounds = { least: 0, most: 0 };
  /** The members that have beaten, as last sampled. */
  #members: AgentRecord[] = [];
  /** The last time when it had surely been full for long enough to be counted so. */
  #fullThroughoutAt = -Infinity;
  /** When a dead member was last cleared away. */
  #clearedAt = -Infinity;
  /** When the size will surely have followed that, if the pool stays healthy. */
  #shrinksAt = Infinity;
  /** The most that the size was before the latest departures, which newcomers may bring back. */
  #shrunk = { from: 0, at: -Infinity };

  constructor(
    readonly history: History,
    readonly name: string,
    readonly selector: Labels,
    labels: Labels,
    settings: PoolSettings,
    readonly timeoutMs: number,
    readonly graceMs: number,
    readonly stableMs: number,
  ) {
    this.labels = new Track(history, { ...labels, ...selector });
    this.#addedAt = history.now;
    this.settings = new Track(history, settings);
    this.alive = new Track(history, { least: 0, most: 0 });
    this.size = new Track(history, { least: 0, most: 0 });
  }

  /** A pool is counted at each poll, so in calm time a count is at most this old when it is acted on. */
  get staleMs() {
    const { pollsLateMs, latencyMs } = this.history.context;
    // Counts are further apart when they are slow.
    return 2000 + pollsLateMs + 40 * latencyMs;
  }

  sample(agents: AgentRecord[], silences: Silences) {
    const { history, selector } = this;
    const { now } = history;
    const members = agents.filter(
      (agent) => !agent.removed && agent.mayHaveBeatenSince(0) && hasLabels(agent.labels.current, selector),
    );
    const down = members.filter((member) => member.mayBeOffline());
    const dead = down.filter((member) => !member.mayBeOnline());
    const alive = { least: members.length - down.length, most: members.length - dead.length };
    setBounds(this.alive, alive);
    this.#learn(members);
    const { expected } = this.settings.current;
    const size = expected ? { least: expected, most: expected } : { ...this.#learnt };
    setBounds(this.size, size);
    const [least, most] = [this.#needed(size.least), this.#needed(size.most)];
    const from = history.calmAgo(2 * this.timeoutMs + this.graceMs + this.staleMs);
    if (alive.most >= least) this.fullAt = now;
    if (alive.least < most) this.shortAt = now;
    const isLate = (member: AgentRecord) =>
      !member.episode && member.mayHaveBeatenSince(history.calmAgo(member.timeoutMs + this.graceMs));
    if (alive.most + dead.filter(isLate).length >= least) this.#lateAt = now;
    if (alive.most + dead.filter((member) => silences.mayCover(member, from)).length >= least)
      this.excusedAt = now;
    if (alive.least + down.filter((member) => silences.cover(member, now - 1)).length < most)
      this.unexcusedAt = now;
  }

  mayBeOffline() {
    return this.episode !== undefined || this.shortAt >= this.history.calmAgo(this.staleMs);
  }

  troubleBegan() {
    return { from: this.history.calmAgo(this.graceMs + this.staleMs), to: this.history.now };
  }

  objectionToPaging() {
    const { history, graceMs } = this;
    if (this.shortAt < history.calmAgo(this.staleMs)) return 'has its minimum';
    const isEarly =
      history.isSmoothSince(this.#fullThroughoutAt - this.staleMs) &&
      history.now - this.#fullThroughoutAt < graceMs;
    return isEarly ? 'is still in its grace' : undefined;
  }

  isDue() {
    const { history, timeoutMs, graceMs } = this;
    if (this.armedAt === Infinity || history.steps.length > 0) return false;
    const allowanceMs = history.disturbedUntil > this.excusedAt - 2 * this.staleMs ? timeoutMs : 0;
    return (
      this.excusedAt < history.calmAgo(graceMs + allowanceMs + 2 * this.staleMs) &&
      this.#lateAt < history.calmAgo(2 * this.staleMs)
    );
  }

  mayHaveRecoveredSince({ opened, ended }: Episode) {
    return this.fullAt >= (ended ? opened.at - this.staleMs : this.history.calmAgo(this.staleMs));
  }

  hasRecoveredSince() {
    return this.history.steps.length === 0 && this.shortAt < this.history.calmAgo(this.staleMs);
  }

  isAtRest() {
    const { history } = this;
    if (this.removed) return !this.episode;
    if (this.episode || this.armedAt === Infinity || history.steps.length > 0) return true;
    return this.excusedAt >= history.now - 500;
  }

  #needed(size: number) {
    const { minCount, minShare } = this.settings.current;
    return Math.max(1, minCount ?? 0, Math.ceil((minShare ?? 0) * size - 1e-9));
  }

  #slowestOf(members: AgentRecord[]) {
    return Math.max(...[this, ...members].map(({ timeoutMs, graceMs }) => timeoutMs + graceMs));
  }

  #replaceable(members: AgentRecord[]) {
    const { from, at } = this.#shrunk;
    return at >= this.history.calmAgo(2 * this.#slowestOf(members) + 2 * this.staleMs) ? from : 0;
  }

  #learn(members: AgentRecord[]) {
    const { history, alive, timeoutMs, graceMs } = this;
    const { now } = history;
    const learnt = this.#learnt;
    if (now - this.shortAt > this.staleMs) this.#fullThroughoutAt = now - 500;
    for (const gone of this.#members.filter((member) => !members.includes(member))) {
      const wasCleared = gone.wasCleared && !gone.saidGoodbye;
      if (!wasCleared) this.#shrunk = { from: Math.max(learnt.most, this.#replaceable(members)), at: now };
      // Goodbyes never take a healthy pool below its share.
      const { minShare } = this.settings.current;
      const sparable =
        minShare && this.fullAt >= history.calmAgo(this.staleMs)
          ? Math.floor(alive.current.least / minShare)
          : Infinity;
      if (!wasCleared) learnt.least = Math.max(0, Math.min(learnt.least - 1, sparable));
      // Only a member that was counted can lower the size.
      if (!wasCleared && gone.firstBeatAt < this.armedAt - this.staleMs && gone.labels.changedAt < 0)
        learnt.most = Math.max(learnt.least, learnt.most - 1);
      if (wasCleared) this.#clearedAt = now;
    }
    this.#members = members;
    const recently = history.calmAgo(this.staleMs);
    if (this.#clearedAt >= recently && this.fullAt >= recently)
      learnt.least = Math.min(learnt.least, members.filter(({ acknowledged }) => acknowledged).length);
    if (this.#clearedAt === now && this.shortAt < recently) this.#shrinksAt = now + this.staleMs;
    if (this.#shrinksAt <= now) {
      if (
        history.isSmoothSince(this.#shrinksAt - 2 * this.staleMs) &&
        this.shortAt < this.#shrinksAt - 2 * this.staleMs
      )
        learnt.most = Math.min(learnt.most, Math.max(members.length, learnt.least));
      this.#shrinksAt = Infinity;
    }
    const windowMs = timeoutMs + graceMs;
    const isLoose = this.armedAt >= recently || !history.isSmoothSince(now - windowMs);
    const mayHaveStayed = (count: number) =>
      isLoose
        ? alive.ever(recently, ({ most }) => most >= count)
        : alive.always(now - windowMs + this.staleMs, ({ most }) => most >= count);
    while (mayHaveStayed(learnt.most + 1)) learnt.most++;
    learnt.most = Math.max(learnt.most, Math.min(this.#replaceable(members), alive.current.most));
    if (this.armedAt > now) return;
    // A count can start again once its members have had a timeout to prove it, and they must be heard after its end.
    const slowestMs = this.#slowestOf(members);
    const lastingMs = (history.context.isRough ? 4 : 3) * slowestMs + 2 * this.staleMs;
    const since =
      this.armedAt >= now - 300 ? Math.max(recently, this.#addedAt + 1) : history.calmAgo(lastingMs);
    // A member that has just died still reads online, and need not be counted beside its replacement.
    const running = this.armedAt >= now - 300 ? Infinity : members.filter((member) => member.running).length;
    while (learnt.least < running && alive.always(since, ({ least }) => least > learnt.least)) learnt.least++;
  }
}

function setBounds(track: Track<Bounds>, bounds: Bounds) {
  if (track.current.least !== bounds.least || track.current.most !== bounds.most) track.set(bounds);
}
