import { UNNOTICED_MS } from './truth/history.js';
import { JobRecord } from './truth/job.js';
import type { Episode, Subject } from './truth/subject.js';
import { Track } from './truth/track.js';
import type { World } from './truth/world.js';

/** How much calm time a sweep may take to act on a deadline or a return. */
const LATENESS_MS = 2500;

/** A row of `agent_offline_alerts`. */
export interface EpisodeRow {
  id: string;
  agentKey: number | null;
  agentName: string;
  reason: string;
  endedAt: number | null;
}

/** Judges each episode, and each episode that is missing, by what its subject truly did. */
export class Episodes {
  readonly #world: World;
  readonly #sweepMs: number;
  readonly #dueSince = new Map<Subject, number>();
  #transaction = 0;

  constructor(world: World, sweepMs: number) {
    this.#world = world;
    this.#sweepMs = sweepMs;
  }

  /** Takes the table as it was left by a transaction that began at this time. */
  observe(rows: EpisodeRow[], at: number) {
    this.#transaction++;
    for (const row of rows) {
      const episode = this.#world.episodes.get(row.id) ?? this.#opened(row, at);
      if (row.reason !== episode.reason.current) this.#changed(episode, row.reason, at);
      if (row.endedAt !== null && !episode.ended) this.#ended(episode, at);
    }
  }

  /** Checks that nothing is late, and says whether nothing more is to come. */
  check() {
    const { subjects } = this.#world;
    for (const subject of subjects) {
      if (subject.episode) this.#checkOpen(subject.episode);
      else this.#checkOpening(subject);
    }
    const { calmMs } = this.#world.history;
    const isGivenUp = (subject: Subject) => calmMs - (this.#dueSince.get(subject) ?? calmMs) > LATENESS_MS;
    return subjects.every(
      (subject) => isGivenUp(subject) || (subject.isAtRest() && subject.episode?.overAtCalm === undefined),
    );
  }

  #opened({ id, agentKey, agentName, reason }: EpisodeRow, at: number) {
    const { history, byKey, byName, episodes } = this.#world;
    const { context, calmMs } = history;
    const subject = byKey.get(agentKey ?? 0) ?? byName.get(agentName);
    if (!subject) throw new Error(`${id} belongs to no agent`);
    const { name, timeoutMs, graceMs, cause } = subject;
    context.note(`episode opens: ${reason}`, `${name} ${id}`);
    const began = subject.troubleBegan(reason);
    const objection = subject.removed ? 'was removed' : subject.objectionToPaging(reason, at);
    const wasBlind = [
      ...[...history.blackouts, ...history.blindSpells].map(({ to }) => to),
      ...history.steps.map((step) => step.at),
    ].some((time) => time >= began.from - UNNOTICED_MS);
    if (objection) context.fail(wasBlind ? 'rule 8' : 'no false page', `${name} ${objection}`);
    const previous = subject.episodes.at(-1);
    if (subject.episode || (previous && !subject.mayHaveRecoveredSince(previous)))
      context.fail('one page', `${name} has two episodes for one outage`);
    const opened = { at, calmMs };
    const episode = {
      id,
      subject,
      reason: new Track(history, reason),
      timeoutMs,
      graceMs,
      began,
      cause,
      opened,
      transaction: this.#transaction,
    };
    subject.episode = episode;
    subject.episodes.push(episode);
    episodes.set(id, episode);
    this.#dueSince.delete(subject);
    return subject.episode;
  }

  #changed(episode: Episode, reason: string, at: number) {
    const { context } = this.#world.history;
    const { id, subject } = episode;
    context.note(`episode turns into: ${reason}`, `${subject.name} ${id}`);
    if (reason !== 'failure' || subject.objectionToPaging(reason, at))
      context.fail('rule 3', `${id} turns into ${reason}, which ${subject.name} did not report`);
    episode.reason.set(reason);
  }

  #ended(episode: Episode, at: number) {
    const { context, calmMs } = this.#world.history;
    const { subject } = episode;
    context.note('episode ends', `${subject.name} ${episode.id}`);
    const mayBeBack = subject.mayHaveRecoveredSince(episode);
    if (!subject.removed && !mayBeBack)
      context.fail('rule 3', `${subject.name} is said to be back, and is still down`);
    episode.ended = { at, calmMs, mayBeBack, mayBeRemoved: subject.removed };
    subject.episode = undefined;
  }

  #checkOpening(subject: Subject) {
    const { context, calmMs, floodedAt } = this.#world.history;
    if (subject.removed || !subject.isDue()) return void this.#dueSince.delete(subject);
    const since = this.#dueSince.get(subject) ?? calmMs;
    this.#dueSince.set(subject, since);
    if (calmMs - since > LATENESS_MS)
      context.fail(
        floodedAt > 0 || subject.lostPing ? 'rule 8' : 'rule 1',
        `${subject.name} is past its deadline, with no episode`,
      );
  }

  #checkOpen(episode: Episode) {
    const { context, calmMs } = this.#world.history;
    const { id, subject, reason } = episode;
    const isOver = subject.removed || subject.hasRecoveredSince(episode);
    episode.overAtCalm = isOver ? (episode.overAtCalm ?? calmMs) : undefined;
    if (calmMs - (episode.overAtCalm ?? calmMs) > this.#sweepMs + LATENESS_MS)
      context.fail('rule 7', `${id} is still open, though ${subject.name} is back or gone`);
    if (subject instanceof JobRecord && subject.storedFailure && !isOver && reason.current !== 'failure')
      context.fail('rule 3', `${subject.name} reported a failure, and ${id} is still ${reason.current}`);
  }
}
