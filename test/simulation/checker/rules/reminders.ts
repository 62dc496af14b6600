import { type Message, People, type Thread } from '../inbox/people.js';
import { JobRecord } from '../truth/job.js';
import { mayHaveLostPing } from '../truth/lost-pings.js';
import { alwaysMatched, type Episode } from '../truth/subject.js';
import { type Evidence, factsSince, PROMPT_MS, slownessOf } from './evidence.js';
import { spokenFor } from './pages.js';

/** Rule 5: reminders stop for what was acknowledged or silenced, and for nothing else. */
export class Reminders {
  readonly #evidence: Evidence;
  /** When a person acknowledged a message that had named it. */
  readonly #acknowledgedAt = new Map<Episode, number>();
  readonly #remindedAt = new Map<Thread, number>();
  readonly #acknowledgements: { at: number; thread: Thread }[] = [];
  /** By thread: the channel's clear time since which a reminder has been owed. */
  readonly #owedSinceMs = new Map<Thread, number>();

  constructor(evidence: Evidence) {
    this.#evidence = evidence;
  }

  /** A person has followed a thread's link, to an incident or to one episode, and acknowledged that. */
  acknowledged(thread: Thread, episodeId?: string) {
    const { now } = this.#evidence.history;
    this.#acknowledgements.push({ at: now, thread });
    for (const episode of thread.named.keys())
      if (!episode.ended && (episodeId ?? episode.id) === episode.id && !this.#acknowledgedAt.has(episode))
        this.#acknowledgedAt.set(episode, now);
  }

  received(channel: People, { reading, thread, from }: Message) {
    if (!reading?.isReminder) return;
    const { history, world, holds } = this.#evidence;
    const since = factsSince(this.#evidence, from);
    const fail = (problem: string) =>
      history.context.fail('rule 5', `${channel.name} is reminded of ${problem}`);
    history.context.note('reminder', channel.name);
    this.#remindedAt.set(thread, history.now);
    if (!channel.subscriptions.some(({ remindMs, until }) => remindMs && until >= since))
      fail('an outage, unasked');
    for (const { name } of reading.mentions) {
      const episode = world.byName.get(name)?.episode;
      if (!episode) continue;
      if (world.silences.cover(episode.subject, since)) fail(`${name} during a silence`);
      // An outage that comes out of a hold starts afresh, and so may one that turns into a failure or fails again.
      const { subject, opened, reason } = episode;
      const hasFailedAgain =
        subject instanceof JobRecord && subject.failures.some(({ sentAt }) => sentAt > opened.at);
      const isSame =
        thread.named.has(episode) && !holds.mayHaveLapsed(episode) && reason.changedAt < 0 && !hasFailedAgain;
      // A channel that is first told afterwards has not seen what an acknowledged parent or pool holds.
      const acknowledgedAt = this.#acknowledgedAt.get(episode) ?? Infinity;
      const isLate = channel.predecessor || thread.sentAt[0] >= acknowledgedAt;
      // An outage that is confirmed is worse than the unconfirmed one that was acknowledged.
      // So is a pool that has lost another member since, or may have under a silence.
      const pool = world.pools.find((each) => each === subject);
      const hasWorsened =
        pool &&
        (pool.alive.changedAt >= acknowledgedAt - PROMPT_MS - pool.staleMs ||
          spokenFor(this.#evidence, pool, opened.at).some((member) =>
            world.silences.mayCover(member, opened.at),
          ));
      const isUnseen =
        hasWorsened ||
        (isLate && spokenFor(this.#evidence, subject, opened.at).length > 1) ||
        mayHaveLostPing(history, episode);
      if (isSame && !isUnseen && acknowledgedAt < since) fail(`${name}, which was acknowledged`);
    }
  }

  check() {
    const { channels, history } = this.#evidence;
    let settled = true;
    for (const channel of channels.filter((each) => each instanceof People)) {
      if (!channel.subscriptions.some(({ remindMs }) => remindMs)) continue;
      for (const thread of channel.openThreads) {
        const intervals = [...thread.named.keys()].map((episode) => this.#intervalFor(channel, episode));
        const intervalMs = Math.min(...intervals);
        if (intervalMs === Infinity || !this.#owedSinceMs.has(thread))
          this.#owedSinceMs.set(thread, channel.clearMs);
        // An outage that is told at two severities needs reminders at only one.
        const alike = channel.openThreads.filter((other) =>
          [...thread.named.keys()].some((episode) => other.named.has(episode)),
        );
        const waitedMs =
          channel.clearMs -
          Math.max(this.#owedSinceMs.get(thread) ?? 0, ...alike.map(({ lastAtMs }) => lastAtMs));
        // The run goes on until it shows that an acknowledgement has not stopped the wrong reminders.
        const acknowledgedAt = this.#acknowledgements.at(-1)?.at ?? -Infinity;
        const isUnproven = alike.every((each) => (this.#remindedAt.get(each) ?? 0) < acknowledgedAt + 1000);
        // One reminder may be skipped, if it comes due while another message is on its way.
        if (waitedMs <= 2 * intervalMs + PROMPT_MS + slownessOf(this.#evidence))
          settled &&= intervalMs === Infinity || !isUnproven;
        else
          history.context.fail(
            'rule 5',
            `${channel.name} is not reminded of ${thread.key}, which nobody acknowledged`,
          );
      }
    }
    return settled;
  }

  /** Infinity if no reminder is surely owed. */
  #intervalFor(channel: People, episode: Episode) {
    const { holds, causes } = this.#evidence;
    const { subject, ended, opened, began } = episode;
    if (ended || holds.mayHaveBeenHeld(episode)) return Infinity;
    const mayBeAcknowledged = this.#acknowledgements.some(
      ({ at, thread }) => (at >= began.from || subject.stableMs) && causes.kinOf(thread).has(episode),
    );
    if (mayBeAcknowledged) return Infinity;
    const lasting = channel.subscriptions.filter(
      ({ selector, from, until }) =>
        from < opened.at && until === Infinity && alwaysMatched(subject, selector, opened.at - 500),
    );
    return Math.min(...lasting.map(({ remindMs }) => remindMs ?? Infinity));
  }
}
