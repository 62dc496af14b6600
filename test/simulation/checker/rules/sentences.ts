import type { Message, People } from '../inbox/people.js';
import { ASIDES, failuresIn, type Mention, type Reading } from '../inbox/reading.js';
import { AgentRecord } from '../truth/agents.js';
import { JobRecord } from '../truth/job.js';
import { alwaysMatched, type Episode, everMatched, hasLabels, type Subject } from '../truth/subject.js';
import { type Evidence, factsSince, lastOfOutage, mayBeUnsettled } from './evidence.js';

function objectionToDetail(subject: Subject, detail: string | undefined) {
  const failures = subject instanceof JobRecord ? subject.failures : [];
  return detail && failuresIn(detail).every((said) => failures.some((failure) => failure.detail === said))
    ? undefined
    : `${subject.name} did not report that`;
}

/** Rule 3: every name, count, label and verb in a message is true. */
export class Sentences {
  readonly #evidence: Evidence;
  readonly #channel: People;
  readonly #message: Message;
  readonly #reading: Reading;
  /** The message speaks of the facts at some time since then. */
  readonly #since: number;
  /** All that its thread has named, this message included. */
  readonly #episodes: Episode[];

  constructor(evidence: Evidence, channel: People, message: Message, reading: Reading) {
    this.#evidence = evidence;
    this.#channel = channel;
    this.#message = message;
    this.#reading = reading;
    this.#since = factsSince(evidence, message.from);
    this.#episodes = [...message.thread.named.keys(), ...message.named];
  }

  check() {
    const { title, lines } = this.#message;
    const objections = [
      ...this.#reading.mentions.map((mention) => this.#objectionToMention(mention)),
      this.#objectionToRepeats(),
      this.#objectionToCount(),
      this.#objectionToOmission(),
      this.#objectionToEnd(),
      this.#objectionToLabels(),
      this.#objectionToPoolFigures(),
    ];
    for (const objection of objections.filter(Boolean))
      this.#evidence.history.context.fail('rule 3', `${objection}, in "${[title, ...lines].join(' | ')}"`);
  }

  #objectionToMention({ name, says, detail }: Mention) {
    const subject = this.#evidence.world.byName.get(name);
    if (!subject) return `there is no ${name}`;
    const episode = this.#episodes.find((each) => each.subject === subject);
    const outage = subject.episodes.slice(episode ? subject.episodes.indexOf(episode) : 0);
    if (says === 'pool figures') return undefined;
    if (says === 'removed') return subject.removed ? undefined : `${name} was not removed`;
    if (says === 'back')
      return outage.some(({ ended }) => ended?.mayBeBack) ? undefined : `${name} has not reported`;
    if (says === 'earlier failure') return objectionToDetail(subject, detail);
    const isDown =
      subject.offlineAt >= this.#since ||
      outage.some((each) => mayBeUnsettled(this.#evidence, each, this.#since));
    const isHistory =
      this.#reading.isLate ||
      says === 'confirmed' ||
      (says === 'failure' && !this.#message.title.includes(name));
    if (!isDown && !(isHistory && outage.length > 0)) return `${name} is not down`;
    if (['down', 'missing', 'confirmed', 'earlier', 'silent parent'].includes(says)) return undefined;
    const isUnconfirmed = this.#reading.form !== 'lone' && says === 'missed_run';
    const wasSo = ({ reason }: Episode) => reason.ever(this.#since, (each) => each === says);
    if (!isUnconfirmed && !subject.episodes.some(wasSo)) return `${name} has no trouble of the kind ${says}`;
    // A failure whose detail the thread has given may be named again without it.
    const wasDetailed =
      !detail && [...this.#message.thread.details].some((each) => each.startsWith(`${name}: `));
    return says === 'failure' && !wasDetailed ? objectionToDetail(subject, detail) : undefined;
  }

  #objectionToRepeats() {
    const { mentions, count, isCut } = this.#reading;
    const said = mentions
      .filter(({ name }) => !this.#message.title.includes(name))
      .map(({ name, says }) => `${name} ${says}`);
    const twice = said.find((each, index) => said.indexOf(each) !== index);
    if (twice) return `"${twice}" is said twice`;
    const hasDetails = mentions.filter(({ detail }) => detail).length;
    return count?.says === 'failure' && !isCut && hasDetails === 0 ? 'no failure has its detail' : undefined;
  }

  #objectionToCount() {
    const { count, form, mentions } = this.#reading;
    if (!count) return undefined;
    const { world, causes } = this.#evidence;
    const { thread } = this.#message;
    const kin = new Set(
      [...causes.relativesOf([...this.#episodes, ...thread.implied])].map(({ subject }) => subject),
    );
    // A pool is counted while it is still in its grace, and has no episode to be related by.
    if (count.noun === 'pool') for (const pool of world.pools) kin.add(pool);
    const isOfKind = ({ kind }: Subject) => count.noun === 'agent' || kind === count.noun;
    const isNow = count.fleet !== undefined || form === 'holder';
    const from = isNow && !this.#reading.isLate ? Math.min(this.#since, thread.from) : -Infinity;
    const most = [...kin].filter((subject) => isOfKind(subject) && subject.offlineAt >= from).length;
    if (count.total > most) return `at most ${most} can be meant`;
    const listed = new Set(
      mentions.filter(({ name, says }) => says === 'down' && world.byName.get(name)?.kind === 'agent'),
    );
    if (count.noun === 'agent' && form !== 'holder' && count.total < listed.size)
      return 'it names more than it counts';
    if ((count.fleet ?? Infinity) < count.total || (count.back ?? 0) > count.total)
      return 'a part exceeds the whole';
    const back = [...kin].filter(
      ({ episodes, deaths }: Subject & { deaths?: { until: number }[] }) =>
        episodes.some(({ ended }) => ended?.mayBeBack) || deaths?.some(({ until }) => until < Infinity),
    );
    return (count.back ?? 0) > back.length ? `at most ${back.length} are back` : undefined;
  }

  /** A first message counts all that fell silent in the same blow, held or not, if the channel is subscribed to them. */
  #objectionToOmission() {
    const { form, count } = this.#reading;
    const { history, world } = this.#evidence;
    const cause = this.#episodes.find((episode) => episode.cause)?.cause;
    if (this.#message.thread.state !== 'unsent' || !cause?.labels || this.#reading.isLate) return undefined;
    if (!this.#evidence.causes.isClean(cause, history.now) || this.#channel.hasSeverities) return undefined;
    // What a hold lets go is a new incident, which leaves out those that were told before.
    if (this.#episodes.some((episode) => this.#evidence.holds.mayHaveLapsed(episode))) return undefined;
    // A page that opens before the blow's victims look quiet has no reason to count the spares of healthy pools.
    const openedAt = Math.min(...this.#episodes.map(({ opened }) => opened.at));
    const isEarlySpare = ({ episode, timeoutMs }: Subject) =>
      openedAt < cause.at + timeoutMs / 2 &&
      episode &&
      this.#evidence.holds.poolsOf(episode).some((pool) => !pool.episode);
    // Silence is known only up to the watch's last advance, which is a poll.
    const knownUntil = this.#message.from - 700 - history.context.pollsLateMs;
    const silent = world.agents.filter(
      (agent) =>
        !isEarlySpare(agent) &&
        agent.cause === cause &&
        !agent.running &&
        agent.acknowledged &&
        agent.lastAnswer.at + agent.timeoutMs < knownUntil &&
        this.#channel.subscriptions.some(
          ({ selector, from, until }) =>
            from < cause.at && until === Infinity && alwaysMatched(agent, selector, 0),
        ),
    );
    const counted = form === 'holder' ? (count?.total ?? 0) + 1 : (count?.total ?? 1);
    const isOfAgents = this.#episodes.some(({ reason }) => reason.current === 'silence');
    return isOfAgents && counted < silent.length ? `${silent.length} agents fell silent together` : undefined;
  }

  #objectionToEnd() {
    const { form, count, mentions } = this.#reading;
    if (form === 'end' && !this.#reading.isLast) return 'an update reads as an all-clear';
    if (form !== 'end' || !count) return undefined;
    const missing = mentions.filter(({ says }) => says === 'missing').map(({ name }) => name);
    for (const first of this.#episodes) {
      const { subject } = first;
      const ends = subject.episodes.slice(
        subject.episodes.indexOf(first),
        subject.episodes.indexOf(lastOfOutage(first)) + 1,
      );
      const isOfKind = count.noun === subject.kind;
      if (!isOfKind || missing.includes(subject.name) || this.#evidence.holds.mayHaveLapsed(first)) continue;
      if (!first.ended) return `${subject.name} is still down`;
      if (count.says === 'back' && !ends.some(({ ended }) => ended?.mayBeBack))
        return `${subject.name} was removed`;
      if (count.says === 'removed' && !subject.removed) return `${subject.name} was not removed`;
    }
    return undefined;
  }

  #objectionToLabels() {
    const { shared, healthy, mentions } = this.#reading;
    const { byName, agents } = this.#evidence.world;
    const odd = mentions
      .filter(({ says }) => !ASIDES.includes(says))
      .map(({ name }) => byName.get(name))
      .find((subject) => subject instanceof AgentRecord && !everMatched(subject, shared, 0));
    if (odd && this.#reading.form !== 'holder') return `${odd.name} lacks the labels`;
    for (const labels of healthy) {
      const holders = agents.filter((agent) => !agent.removed && hasLabels(agent.labels.current, labels));
      const down = holders.filter(
        ({ episode, labels: track }) =>
          episode && episode.opened.at < this.#since && track.changedAt < this.#since,
      );
      if (down.length > holders.length / 2) return `${JSON.stringify(labels)} is not healthy`;
    }
    return undefined;
  }

  #objectionToPoolFigures() {
    const { history, world } = this.#evidence;
    const text = this.#message.lines.join('\n');
    for (const pool of world.pools) {
      const from =
        Math.min(
          pool.episodes.at(-1)?.opened.at ?? Infinity,
          this.#episodes.find(({ subject }) => subject === pool)?.opened.at ?? Infinity,
          this.#since,
        ) - pool.staleMs;
      const isAlone = this.#message.title.startsWith(pool.name);
      const figures = new RegExp(
        isAlone ? '^(\\d+) of (\\d+) members' : ` ${pool.name.slice(5)} (\\d+) of (\\d+)`,
        'm',
      );
      const [, alive, size] = figures.exec(text)?.map(Number) ?? [];
      if (alive === undefined || !history.isSmoothSince(from)) continue;
      const allows = (value: number) => (bounds: { least: number; most: number }) =>
        bounds.least <= value && value <= bounds.most;
      if (
        !pool.alive.ever(from, ({ least }) => least <= alive) ||
        !pool.alive.ever(from, ({ most }) => most >= alive)
      )
        return `${pool.name} has not had ${alive} alive`;
      if (pool.settings.current.minShare && size > alive && !pool.size.ever(from, allows(size)))
        return `${pool.name} is not expected to have ${size}`;
    }
    return undefined;
  }
}
