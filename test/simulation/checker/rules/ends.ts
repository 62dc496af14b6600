import { type Channel, isRejection } from '../inbox/channel.js';
import { type Message, People, type Thread } from '../inbox/people.js';
import { type Batch, Webhook } from '../inbox/webhook.js';
import type { Episode } from '../truth/subject.js';
import { type Evidence, factsSince, mayBeUnsettled, PROMPT_MS, slownessOf } from './evidence.js';

/** A last message may wait a beat for held agents, and then for the next look at its thread. */
const LINGER_MS = 10_000;
/** What closes an old address waits for the lease of a send that was on its way there. */
export const CLOSING_MS = 20_000;

/** Rule 7: whoever was told of an outage is told that it ended, when it has, and nobody else is. */
export class Ends {
  readonly #evidence: Evidence;
  /** The channel's clear time since which an end has been owed. */
  readonly #owedSinceMs = new Map<Thread | string, number>();

  constructor(evidence: Evidence) {
    this.#evidence = evidence;
  }

  sent(webhook: Webhook, { type, episodes }: Batch) {
    if (type === 'channel.closed' && !webhook.isRetired)
      this.#fail(`${webhook.name} is closed, and is still in use`);
    if (type !== 'agent.online') return;
    for (const episode of episodes) {
      if (!episode.ended) this.#fail(`${webhook.name} got the end of ${episode.id}, which is open`);
      if (!webhook.knows(episode) && !this.#mayEndUnopened(webhook, episode.opened.at))
        this.#fail(`${webhook.name} got the end of ${episode.id} without its opening`);
    }
  }

  received(channel: People, { thread, closes, from }: Message) {
    if (!closes || channel.isRetired) return;
    const { history, holds } = this.#evidence;
    const what = `${thread.key} is closed on ${channel.name}`;
    if (thread.state === 'unsent' && !this.#mayEndUnopened(channel, thread.isInherited ? 0 : Infinity))
      this.#fail(`${what}, and was never opened`);
    for (const episode of thread.named.keys()) {
      const { subject, ended } = episode;
      // A group's messages name held agents too, and its end does not wait for those.
      if ((thread.named.size > 1 || thread.counted.size > 0) && holds.mayHaveBeenHeld(episode)) continue;
      // A new address was never told of what was back already, so that end is not about it.
      if (ended && thread.isInherited && thread.state === 'unsent') continue;
      if (!ended) this.#fail(`${what} while ${subject.name} is down`);
      else if (
        !subject.removed &&
        history.steps.length === 0 &&
        history.now - ended.at < (subject.stableMs ?? 0) - 500
      )
        this.#fail(`${what} before ${subject.name} is stable`);
      else if (this.#hasFlapped(episode, factsSince(this.#evidence, from)))
        this.#fail(`${what} while ${subject.name} flaps`);
    }
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    let settled = true;
    for (const channel of this.#evidence.channels) {
      const isLate = (what: Thread | string, isOwed: boolean, limitMs: number) => {
        if (!isOwed || !this.#owedSinceMs.has(what)) this.#owedSinceMs.set(what, channel.clearMs);
        const waitedMs = channel.clearMs - (this.#owedSinceMs.get(what) ?? 0);
        if (isOwed && waitedMs <= limitMs) settled = false;
        return waitedMs > limitMs;
      };
      const extraMs = (channel.isRetired ? CLOSING_MS : 0) + slownessOf(this.#evidence);
      // Openings go first, so an end's wait starts again with each one that is taken.
      const last = channel.requests.at(-1);
      const isPassed =
        last?.outcome === 'accepted' &&
        last.body.includes('"type":"agent.offline"') &&
        last.at > this.#evidence.history.now - 500;
      if (channel instanceof Webhook)
        for (const episode of channel.openings.keys()) {
          const isDue = channel.isRetired ? channel.knows(episode) : episode.ended;
          if (!isDue || channel.ends.get(episode)?.takenAtMs !== undefined) continue;
          const isOwed =
            channel.knows(episode) &&
            (channel.isRetired ? !channel.ends.get(episode)?.rejectedWith : !channel.isBlockedFor(episode));
          // Rejected news of an agent that is down again waits for the end of that.
          if (isOwed ? isPassed : !episode.subject.episode) settled = false;
          if (isLate(`${channel.name} ${episode.id}`, isOwed && !isPassed, PROMPT_MS + extraMs)) {
            const rule = isRejection(channel.requests.at(-1)?.outcome) ? 'rule 6' : 'rule 7';
            this.#evidence.history.context.fail(
              rule,
              `${channel.name} still waits for the end of ${episode.id}`,
            );
          }
        }
      if (channel instanceof People)
        for (const thread of channel.openThreads) {
          const isOver = !thread.isRejected && (channel.isRetired || this.#isOver(channel, thread));
          const why = channel.isRetired ? 'its channel has left' : 'all that it named is over';
          if (isLate(thread, isOver, PROMPT_MS + LINGER_MS + extraMs))
            this.#fail(`${thread.key} is still open on ${channel.name}, though ${why}`);
          // Live news goes first, so reminders that use up a mailbox's rate leave no turn for a rejected message.
          const awaitsRetry = thread.isRejected && !channel.isSaturated;
          if (awaitsRetry || (!isOver && this.#isSettling(thread))) settled = false;
        }
    }
    return settled;
  }

  /** An old address is sent the end of whatever may have arrived, and a new one the ends that were waiting. */
  #mayEndUnopened({ isRetired, predecessor }: Channel, openedAt: number) {
    return isRetired || (predecessor !== undefined && openedAt <= predecessor.retiredAt);
  }

  #isSettling({ named }: Thread) {
    return (
      [...named.keys()].every(({ subject }) => !subject.episode) &&
      [...named.keys()].some(
        ({ subject }) =>
          (subject.episodes.at(-1)?.ended?.at ?? 0) + (subject.stableMs ?? 0) + PROMPT_MS >
          this.#evidence.history.now,
      )
    );
  }

  #isOver(channel: People, thread: Thread) {
    const { history, holds, causes } = this.#evidence;
    const { now } = history;
    const isLive = (episode: Episode) =>
      mayBeUnsettled(this.#evidence, episode, now) &&
      !(thread.named.size > 1 && holds.sureHold(episode) === 'pool');
    if ([...thread.named.keys()].some(isLive)) return false;
    // It may also be waiting for trouble that has joined it and has not been named, or that is not yet confirmed.
    return ![...causes.kinOf(thread)].some((episode) => {
      if (!episode.id) return !episode.subject.episode && episode.subject.offlineAt >= now;
      return (
        (thread.figured.has(episode) || !channel.knows(episode)) &&
        mayBeUnsettled(this.#evidence, episode, now) &&
        !holds.sureHold(episode)
      );
    });
  }

  /** It went down again within its stable period, and is down still. */
  #hasFlapped(episode: Episode, since: number) {
    const { holds, history } = this.#evidence;
    const { subject, ended } = episode;
    const next = subject.episodes[subject.episodes.indexOf(episode) + 1];
    if (!ended || !next || next.ended || next.opened.at >= since || holds.mayHaveBeenHeld(next)) return false;
    return history.isSmoothSince(ended.at) && next.opened.at - ended.at < (subject.stableMs ?? 0) - 500;
  }

  #fail(problem: string) {
    this.#evidence.history.context.fail('rule 7', problem);
  }
}
