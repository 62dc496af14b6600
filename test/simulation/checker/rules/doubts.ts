import { LAPSE_MS } from '../holds.js';
import type { Channel } from '../inbox/channel.js';
import { type Message, People } from '../inbox/people.js';
import { type Batch, Webhook } from '../inbox/webhook.js';
import { AgentRecord } from '../truth/agents.js';
import { JobRecord } from '../truth/job.js';
import { hasSurelyLostPing, mayHaveLostPing } from '../truth/lost-pings.js';
import { alwaysMatched, type Episode } from '../truth/subject.js';
import { type Evidence, PROMPT_MS } from './evidence.js';
import { spokenFor } from './pages.js';

const MINUTE_MS = 60_000;

/** Rule 8: an outage is told as unconfirmed when its clearing ping was lost, only if one may have been, and not for ever. */
export class Doubts {
  readonly #evidence: Evidence;
  /** For each channel, the episodes that it has been told of as unconfirmed. */
  readonly #doubted = new Map<Channel, Set<Episode>>();
  /** By channel and episode: the channel's clear time since which a full page has been owed. */
  readonly #owedSinceMs = new Map<string, number>();

  constructor(evidence: Evidence) {
    this.#evidence = evidence;
  }

  sent(webhook: Webhook, { type, severity, episodes, unconfirmed, escalated }: Batch) {
    if (type !== 'agent.offline') return;
    const { context } = this.#evidence.history;
    for (const episode of escalated) {
      context.note('escalation', webhook.name);
      if (!this.#mayBeInDoubt(episode))
        context.fail('one page', `${webhook.name} got two openings of ${episode.id}`);
    }
    for (const episode of [...episodes, ...escalated])
      this.#judge(webhook, [episode], [episode], severity, unconfirmed.includes(episode));
  }

  received(channel: People, { thread, reading, named }: Message) {
    if (!reading || thread.state !== 'unsent' || thread.isInherited) return;
    const isWhole =
      !reading.isCut &&
      reading.mentions.every(({ name }) => named.some(({ subject }) => subject.name === name));
    const meant = [...this.#evidence.world.episodes.values()].filter(
      (episode) => !isWhole || reading.count || named.some(({ subject }) => subject === episode.subject),
    );
    this.#judge(channel, isWhole ? named : [], meant, thread.severity, reading.isUnconfirmed);
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    let settled = true;
    for (const [channel, episodes] of this.#doubted)
      for (const episode of episodes) {
        const key = `${channel.name} ${episode.id}`;
        const isAwaited = this.#awaitsFullPage(channel, episode);
        // Only a ping that is known to be lost is worth the minute until a job's next slot.
        if (isAwaited && (episode.subject.lostPing || episode.subject.kind === 'agent')) settled = false;
        if (
          !isAwaited ||
          !this.#hasMissedNext(episode) ||
          channel.isBlockedFor(episode) ||
          !this.#owedSinceMs.has(key)
        )
          this.#owedSinceMs.set(key, channel.clearMs);
        if (channel.clearMs - (this.#owedSinceMs.get(key) ?? 0) > PROMPT_MS + LAPSE_MS)
          this.#fail(
            `${episode.subject.name} has missed its next ping too, and ${channel.name} is not paged in full`,
          );
      }
    return settled;
  }

  /** Takes a first page, with all that it is surely about, and all that it may be. */
  #judge(channel: Channel, sure: Episode[], possible: Episode[], severity: string, isUnconfirmed: boolean) {
    const what = `${channel.name} is told of ${(sure[0] ?? possible[0])?.subject.name}`;
    const isLowered =
      severity !== 'critical' && channel.subscriptions.every((each) => each.severity === 'critical');
    if ((isUnconfirmed || isLowered) && !possible.some((episode) => this.#mayBeInDoubt(episode)))
      this.#fail(`${what} mildly, though no ping can have been lost`);
    const isLost =
      sure.length > 0 &&
      sure.every(
        (episode) => hasSurelyLostPing(this.#evidence.history, episode) && !this.#mayBeBorneOut(episode),
      );
    if (isLost && (severity === 'critical' || !isUnconfirmed))
      this.#fail(`${what} in full, though its ping was lost`);
    if (!isUnconfirmed) return;
    this.#evidence.history.context.note('unconfirmed page', channel.name);
    this.#doubted.set(channel, new Set([...(this.#doubted.get(channel) ?? []), ...sure]));
  }

  /** An agent that left just as another fell silent for real cannot be told apart from it. */
  #mayBeBorneOut({ subject, began, timeoutMs, graceMs }: Episode) {
    const { world, history } = this.#evidence;
    return (
      subject.kind === 'agent' &&
      [...world.episodes.values()].some(
        (other) =>
          other.subject.kind !== 'job' &&
          !hasSurelyLostPing(history, other) &&
          other.began.from <= began.to + timeoutMs + graceMs &&
          other.began.to >= began.from - timeoutMs - graceMs,
      )
    );
  }

  /** A parent or a pool is told at the severity of what it stands in for. */
  #mayBeInDoubt({ subject, opened }: Episode) {
    const from = opened.at - 500;
    return spokenFor(this.#evidence, subject, from).some(({ episodes }) =>
      episodes.some(
        (each) => (each.ended?.at ?? Infinity) >= from && mayHaveLostPing(this.#evidence.history, each),
      ),
    );
  }

  #awaitsFullPage(channel: Channel, episode: Episode) {
    const { holds, history, causes } = this.#evidence;
    const { subject, ended, opened } = episode;
    const mayHaveLeft = subject instanceof AgentRecord && subject.retentionMs !== undefined;
    if (ended || mayHaveLeft || history.steps.length > 0 || holds.mayHaveBeenHeld(episode)) return false;
    const isWanted = channel.subscriptions.some(
      ({ severity, selector, until }) =>
        severity === 'critical' && until === Infinity && alwaysMatched(subject, selector, opened.at - 500),
    );
    if (channel instanceof Webhook) {
      const full =
        channel.openings.get(episode)?.severity === 'critical' ? channel.openings : channel.escalations;
      return isWanted && full.get(episode)?.takenAtMs === undefined;
    }
    const threads = channel instanceof People ? channel.openThreads : [];
    return (
      isWanted &&
      !threads.some((thread) => thread.severity === 'critical' && causes.kinOf(thread).has(episode))
    );
  }

  #hasMissedNext({ subject, opened, timeoutMs, graceMs }: Episode) {
    const { history } = this.#evidence;
    const { calmMs, context, now } = history;
    if (!(subject instanceof JobRecord)) return calmMs - opened.calmMs > 2 * timeoutMs + graceMs;
    const openedReading = context.clock.time - (now - opened.at);
    const slotAt = opened.at + MINUTE_MS - (openedReading % MINUTE_MS);
    return history.calmAgo(Math.max(graceMs, subject.maxRunMs)) > slotAt;
  }

  #fail(problem: string) {
    this.#evidence.history.context.fail('rule 8', problem);
  }
}
