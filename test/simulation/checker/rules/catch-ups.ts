import { type CatchUp, readCatchUp } from '../inbox/catch-up.js';
import type { Letter } from '../inbox/letters.js';
import type { People } from '../inbox/people.js';
import { JobRecord } from '../truth/job.js';
import type { Episode } from '../truth/subject.js';
import { type Evidence, factsSince } from './evidence.js';
import { isSubscribed } from './pages.js';
import type { Told } from './told.js';

/** Rule 3, for a catch-up: it names and counts outages that are over, and that the channel has not heard of. */
export class CatchUps {
  readonly #evidence: Evidence;
  readonly #told: Told;
  /** By the request's key: the episodes that it may tell of, and those that it surely does. */
  readonly #contents = new Map<string, { possible: Episode[]; sure: Episode[] }>();
  /** By channel and episode. */
  readonly #spent = new Set<string>();

  constructor(evidence: Evidence, told: Told) {
    this.#evidence = evidence;
    this.#told = told;
  }

  /** Takes the channel's latest request, which was composed since that time. */
  received(channel: People, letter: Letter, from: number) {
    const { key, taken } = channel.requests[channel.requests.length - 1];
    const contents =
      this.#contents.get(key) ?? this.#judge(channel, letter, factsSince(this.#evidence, from));
    this.#contents.set(key, contents);
    if (!taken) return;
    for (const episode of contents.possible) channel.caughtUp.add(episode);
    for (const { id } of contents.sure) this.#spent.add(`${channel.name} ${id}`);
  }

  #judge(channel: People, { title = '', lines, severity }: Letter, since: number) {
    const { history, world } = this.#evidence;
    const text = [title, ...lines].join(' | ');
    const catchUp = readCatchUp(title, lines);
    history.context.note('catch-up', channel.name);
    if (severity === 'critical') history.context.fail('rule 6', `"${title}" wakes people for what is over`);
    const untold = [...world.episodes.values()].filter((episode) => this.#mayBeUntold(channel, episode));
    const possible = untold.filter(
      ({ subject, reason }) =>
        catchUp?.isCut ||
        catchUp?.entries.some(
          (entry) => entry.name === subject.name && reason.ever(-Infinity, (each) => each === entry.reason),
        ),
    );
    const sure = possible.filter((episode) => this.#isSurelyUntold(channel, episode, since));
    const objection = catchUp
      ? (this.#objectionToNames(catchUp, possible, since) ?? objectionToCount(catchUp, sure, possible))
      : 'it has no known form';
    if (objection) history.context.fail('rule 3', `${objection}, in "${text}"`);
    return { possible, sure };
  }

  #mayBeUntold(channel: People, episode: Episode) {
    if (!episode.ended || !isSubscribed(this.#evidence, channel, episode)) return false;
    if (channel.hasSeverities || this.#evidence.holds.mayHaveBeenHeld(episode)) return true;
    const wasPaged = [...channel.threads.values()].some(
      ({ state, link }) => state !== 'unsent' && link?.endsWith(`/${episode.id}`),
    );
    // One that was confirmed after it was told has a second thread, of another severity.
    const mayHaveTwoThreads = !this.#evidence.history.isSmoothSince(episode.began.from);
    return mayHaveTwoThreads || !(wasPaged || this.#spent.has(`${channel.name} ${episode.id}`));
  }

  /** An outage that shares its cause with no other has a thread of its own, which is over as soon as it has ended. */
  #isSurelyUntold(channel: People, episode: Episode, since: number) {
    const { subject, ended, opened, reason } = episode;
    const { history, causes } = this.#evidence;
    const isAlone = [...causes.relativesOf([episode])].every((each) => each === episode);
    const isPlain = !subject.stableMs && reason.changedAt < 0 && history.isSmoothSince(opened.at);
    return (
      isAlone &&
      isPlain &&
      (ended?.at ?? Infinity) < since &&
      !channel.caughtUp.has(episode) &&
      this.#told.wasAlwaysOwed(channel, episode)
    );
  }

  #objectionToNames(
    { entries, inTitle, downAgain, removed, isCut }: CatchUp,
    possible: Episode[],
    since: number,
  ) {
    const { byName } = this.#evidence.world;
    for (const { name, reason, details } of entries) {
      const subject = byName.get(name);
      if (
        !possible.some(
          (each) => each.subject === subject && each.reason.ever(-Infinity, (its) => its === reason),
        )
      )
        return `${name} has no untold ${reason} that is over`;
      const reported = subject instanceof JobRecord ? subject.failures.map(({ detail }) => detail) : [];
      if (details.some((detail) => !reported.includes(detail))) return `${name} did not report that`;
      if (reason === 'failure' && details.length === 0) return `${name} has no detail`;
    }
    const stray = [...inTitle, ...downAgain, ...removed].find(
      (name) => !entries.some((each) => each.name === name),
    );
    if (stray && !isCut) return `${stray} is not one of them`;
    const isDownAgain = (name: string) =>
      byName
        .get(name)
        ?.episodes.slice(1)
        .some(({ ended }) => !ended || ended.at >= since);
    const up = downAgain.find((name) => !isDownAgain(name));
    if (up) return `${up} is not down again`;
    const kept = removed.find((name) => !byName.get(name)?.removed);
    return kept && `${kept} was not removed`;
  }
}

function objectionToCount({ outages, entries }: CatchUp, sure: Episode[], possible: Episode[]) {
  const least = Math.max(sure.length, new Set(entries.map(({ name }) => name)).size);
  if (outages < least) return `there were at least ${least}`;
  return outages > possible.length ? `there were at most ${possible.length}` : undefined;
}
