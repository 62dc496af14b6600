import { LAPSE_MS } from '../holds.js';
import { type Channel, isRejection } from '../inbox/channel.js';
import { People } from '../inbox/people.js';
import { JobRecord } from '../truth/job.js';
import type { Episode } from '../truth/subject.js';
import { type Evidence, PROMPT_MS, slownessOf } from './evidence.js';

/** An update waits at most this long for the news to be quiet, if it is a thread's first. */
const UPDATE_MS = 30_000;
/** Calm time for an event to be routed. */
const ROUTING_MS = 2500;

/** One episode, as one channel stands to it. */
interface Account {
  /** The channel's clear time since which it has been owed a page. */
  owedSinceMs?: number;
  /** The calm time by which a page of its own, which it is still owed, has surely been queued. */
  queuedByCalm?: number;
  /** It has not been owed from the start, so the product has first to notice a change. */
  wasExcused?: true;
  wasHeld?: true;
  isClosed?: true;
}

/** Rules 1, 2 and 6: each subscribed channel is told in good time, unless a hold that is true now explains it. */
export class Told {
  readonly #evidence: Evidence;
  readonly #accounts = new Map<Channel, Map<Episode, Account>>();

  constructor(evidence: Evidence) {
    this.#evidence = evidence;
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { channels, world } = this.#evidence;
    let settled = true;
    for (const channel of channels) {
      const accounts = this.#accounts.get(channel) ?? new Map<Episode, Account>();
      this.#accounts.set(channel, accounts);
      for (const episode of world.episodes.values()) {
        const account = accounts.get(episode) ?? this.#open(channel, episode);
        accounts.set(episode, account);
        if (!account.isClosed && !this.#settle(channel, episode, account)) settled = false;
      }
    }
    return settled;
  }

  /** The live episodes whose first page to the channel has surely been queued, and has not arrived. */
  queuedFor(channel: Channel) {
    const { calmMs } = this.#evidence.history;
    return [...(this.#accounts.get(channel) ?? [])].flatMap(([episode, { queuedByCalm = Infinity }]) =>
      queuedByCalm <= calmMs && !episode.ended && this.#standing(channel, episode) === 'owed'
        ? [episode]
        : [],
    );
  }

  /** Whether it has been owed news of the episode from the start, with nothing to excuse it. */
  wasAlwaysOwed(channel: Channel, episode: Episode) {
    const account = this.#accounts.get(channel)?.get(episode);
    return account !== undefined && !account.wasExcused && !account.isClosed;
  }

  #open(channel: Channel, episode: Episode): Account {
    const { subject, opened } = episode;
    const from = opened.at - 500;
    const isNew = subject.labels.changedAt >= from || channel.subscriptions.some((each) => each.from >= from);
    return isNew || this.#evidence.holds.mayHaveBeenHeld(episode) ? { wasExcused: true } : {};
  }

  #settle(channel: Channel, episode: Episode, account: Account) {
    const { subject, ended } = episode;
    // An outage that was over before the product had to notice a change may rightly stay untold.
    if (ended && (account.wasExcused || this.#wasEverTold(channel, episode)))
      return (account.isClosed = true);
    const standing = this.#standing(channel, episode);
    if (standing !== 'owed') account.queuedByCalm = undefined;
    if (standing !== 'owed' && standing !== 'in an update') {
      account.owedSinceMs = undefined;
      account.wasExcused = true;
      if (standing === 'held' || standing === 'waits') account.wasHeld = true;
      return standing !== 'waits';
    }
    const holders = this.#holdersOf(episode);
    const awaited = [episode, ...holders, ...holders.flatMap((holder) => this.#holdersOf(holder))];
    if (awaited.some((each) => channel.isBlockedFor(each))) {
      account.owedSinceMs = channel.clearMs;
      account.queuedByCalm = undefined;
      return ended !== undefined && subject.episode !== undefined;
    }
    const waitedMs = channel.clearMs - (account.owedSinceMs ??= channel.clearMs);
    const noticeMs = slownessOf(this.#evidence) + (account.wasExcused ? LAPSE_MS : 0);
    if (standing === 'owed') account.queuedByCalm ??= this.#evidence.history.calmMs + ROUTING_MS + noticeMs;
    const limitMs = PROMPT_MS + noticeMs + (standing === 'owed' ? 0 : UPDATE_MS);
    if (waitedMs <= limitMs) return standing !== 'owed';
    const problem = `${channel.name} has not been told of ${subject.name} (${episode.id}) for ${waitedMs} ms`;
    this.#evidence.history.context.fail(this.#ruleBroken(channel, episode, account), problem);
    return (account.isClosed = true);
  }

  #ruleBroken(channel: Channel, episode: Episode, { wasHeld }: Account) {
    if (isRejection(channel.requests.at(-1)?.outcome)) return 'rule 6';
    const hasStaleReason =
      episode.subject.parent?.current?.episode && !this.#evidence.holds.parentEpisodeOf(episode);
    const hasSilentHolder = this.#holdersOf(episode).length > 0;
    return hasStaleReason || (wasHeld && !hasSilentHolder) ? 'rule 2' : 'rule 1';
  }

  #standing(channel: Channel, episode: Episode) {
    if (!channel.isSubscribedTo(episode.subject)) return 'not subscribed';
    if (channel.knows(episode)) return 'told';
    const excuse = this.#excuse(channel, episode);
    if (excuse) return excuse;
    const thread = this.#threadFor(channel, episode);
    if (!thread) return 'owed';
    // Later updates are minutes apart.
    return thread.counted.has(episode.subject) || thread.sentAt.length > 1 ? 'told' : 'in an update';
  }

  #excuse(channel: Channel, episode: Episode): 'held' | 'waits' | undefined {
    const { holds } = this.#evidence;
    if (holds.mayBeSilenced(episode)) return 'waits';
    if (episode.reason.current === 'failure') return undefined;
    if (holds.mayAwaitParent(episode)) return 'waits';
    if (holds.poolsOf(episode).some((pool) => !pool.episode)) return 'held';
    if (holds.poolsOf(episode).some((pool) => holds.mayLeanOnSilence(pool))) return 'waits';
    if (this.#holdersOf(episode).some((holder) => channel.knows(holder) || this.#threadFor(channel, holder)))
      return 'held';
    // In a chain of parents, the channel need only hear of the first.
    const parent = holds.parentEpisodeOf(episode);
    if (!parent) return undefined;
    if (holds.mayAwaitParent(parent)) return 'waits';
    // A parent in the fresh window after a silence is about to page or to return.
    if (
      holds.mayBeSilenced(parent) &&
      !this.#evidence.world.silences.cover(parent.subject, this.#evidence.history.now - 1)
    )
      return 'waits';
    const above = holds.parentEpisodeOf(parent);
    return above && channel.knows(above) ? 'held' : undefined;
  }

  #holdersOf(episode: Episode) {
    const { holds } = this.#evidence;
    return [holds.parentEpisodeOf(episode), ...holds.poolsOf(episode).map((pool) => pool.episode)].filter(
      (holder) => holder !== undefined,
    );
  }

  /** An open thread that the episode may be part of, though it has not been named there. */
  #threadFor(channel: Channel, episode: Episode) {
    if (!(channel instanceof People)) return undefined;
    return channel.openThreads.find((thread) => this.#evidence.causes.kinOf(thread).has(episode));
  }

  #wasEverTold(channel: Channel, episode: Episode) {
    if (!(channel instanceof People)) return channel.knows(episode);
    return (
      channel.caughtUp.has(episode) ||
      [...channel.threads.values()].some(
        (thread) =>
          thread.named.has(episode) ||
          ((thread.sentAt.at(-1) ?? -1) >= episode.opened.at &&
            this.#evidence.causes.kinOf(thread).has(episode)),
      )
    );
  }
}

/** Rule 3: people who are subscribed to a reported failure get its name and its detail. */
export class Failures {
  readonly #evidence: Evidence;
  readonly #owedSinceMs = new Map<string, number>();

  constructor(evidence: Evidence) {
    this.#evidence = evidence;
  }

  check() {
    const { channels, world, holds, history } = this.#evidence;
    for (const { episode } of world.subjects) {
      const job = episode?.subject;
      if (!(job instanceof JobRecord) || episode?.reason.current !== 'failure') continue;
      for (const channel of channels.filter((each) => each instanceof People)) {
        const key = `${channel.name} ${episode.id}`;
        const threads = channel.openThreads;
        const isNamed = ({ detail }: { detail: string }) =>
          threads.some(({ details }) => details.has(`${job.name}: ${detail}`));
        const further = job.failures.filter(
          ({ sentAt, acknowledged }) => acknowledged && sentAt > episode.opened.at,
        );
        const isTold = job.failures.some(isNamed) && further.every(isNamed);
        const isSpaced = threads.some((thread) => thread.sentAt.length > 1);
        const isExcused = isTold || isSpaced || !channel.isSubscribedTo(job) || holds.mayBeSilenced(episode);
        if (isExcused || !this.#owedSinceMs.has(key)) this.#owedSinceMs.set(key, channel.clearMs);
        if (channel.clearMs - (this.#owedSinceMs.get(key) ?? 0) > UPDATE_MS + PROMPT_MS)
          history.context.fail('rule 3', `${channel.name} has not been told what ${job.name} reported`);
      }
    }
    return true;
  }
}
