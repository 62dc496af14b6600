import type { Queries, Transaction } from '../../db/database.js';
import { Drafts } from '../../db/drafts.js';
import { fromJson } from '../../db/json.js';
import { untilBeyondDoubt } from '../../detection/detectors/doubt.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { episodesBySeq, fullDetailOf } from '../../detection/episodes/episodes.js';
import { distinct, groupBy, pluck } from '../../support/collections.js';
import { MINUTE } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { RECOUNT_MS } from '../holds/by-pool.js';
import type { Hold, Holdable, HoldKind, HoldReason } from '../holds/hold.js';
import { reasonOfHold, UNDECIDED } from '../holds/hold.js';
import type { Holds } from '../holds/holds.js';
import { readHolds } from '../holds/holds.js';
import { troubleOf } from '../holds/troubles.js';
import { readSettings } from '../settings.js';
import type { OutageState } from '../tables.js';
import type { OutageRow } from './outage.js';
import { confirm, nextState, subjectOf } from './outage.js';
import type { Link } from './store.js';
import { linksOf, openOutagesOf } from './store.js';
import type { CurrentSubject } from './subjects.js';
import { readSubjects } from './subjects.js';
import { followCount, readStrength, type Strength, WORSENING_CHECK_MS } from './worsening.js';

/** A reason to look at an episode's outage: one of its events, or else a timer or a change. */
export interface Prompt {
  episodeSeq: number;
  event: string | undefined;
}

/** What one look at an outage has found. */
export interface Step {
  outage: OutageRow;
  episode: EpisodeRow;
  /** The outage just before. */
  before: Pick<
    OutageRow,
    'state' | 'hold' | 'reason' | 'detail' | 'incidentSeq' | 'isUnconfirmed' | 'endedAt'
  >;
  /** Its state just after. A later step of the same batch can move the outage on. */
  state: OutageState;
  hold: Hold | undefined;
  /** What webhooks are to hear of the episode: that it is open and nothing holds it, or that it has ended. */
  news: 'open' | 'ended' | undefined;
  /** What held the episode until this step. */
  releasedFrom: HoldReason | null;
  trigger: Link['trigger'];
  /** Set if it is a pool that has lost more members than people know of, to when that began. */
  worseSince: number | null;
}

type Found = Pick<Step, 'hold' | 'news' | 'releasedFrom' | 'trigger'>;

export interface Reviewed {
  steps: Step[];
  settingsOf: Holds['settingsOf'];
}

/** All that a batch's steps go by. */
interface World extends Holds {
  episodes: Map<number | null, EpisodeRow>;
  /** By episode, for those that are still open. */
  troubles: Map<number, Holdable>;
  /** The same, for pools. */
  strengths: Map<number, Strength | undefined>;
  subjects: (episode: EpisodeRow) => CurrentSubject | undefined;
  outagesBySubject: Map<string, OutageRow[]>;
}

/** For an episode that was over before it was routed: what held it at its claim, unless a failure has overtaken that. */
function holdAtClaim(kind: HoldKind | null, { reason }: EpisodeRow): Hold | undefined {
  const heldBy = reasonOfHold(kind);
  const stands = heldBy === 'silence' || (heldBy !== null && reason !== 'failure');
  return kind && stands
    ? { kind, why: 'It ended while it was held.', waitMs: Infinity, holders: [] }
    : undefined;
}

/** Whether a failure has been reported that those who know of the outage have not heard of. */
export function isNewFailure({ before, episode, news }: Step): boolean {
  return (
    news !== 'ended' &&
    before.state !== 'held' &&
    episode.reason === 'failure' &&
    (before.reason !== 'failure' || before.detail !== fullDetailOf(episode))
  );
}

/** Whoever acknowledged a pool after it fell further could see that. */
export function isWorseThanSeen({ outage, worseSince }: Step): boolean {
  return worseSince !== null && (outage.acknowledgedAt ?? 0) < worseSince;
}

export function isNewlyConfirmed({ before, outage }: Step): boolean {
  return before.state === 'firing' && before.isUnconfirmed > outage.isUnconfirmed;
}

/** A job's next slot goes by the clock, which a stop of every replica brings nearer in steady time. */
const LONGEST_DOUBT_TIMER_MS = 5 * MINUTE;

function triggerOf({ reason }: EpisodeRow): Link['trigger'] {
  return reason === 'failure' || reason === 'overrun' ? 'job.failed' : 'worker.offline';
}

/** Moves a batch of outages in memory, by what is true now. `save` then stores the changes. */
export class Review {
  readonly outages = new Drafts<OutageRow>('stillhere_outages', 'seq');
  readonly #links = new Drafts<Link, 'episodeSeq'>('stillhere_outage_episodes', 'episodeSeq');
  /** Outages that turned out to continue an earlier one. */
  readonly #merged: number[] = [];
  readonly #db: Queries;
  readonly #watched: WatchedTime;

  constructor(db: Queries, watched: WatchedTime) {
    this.#db = db;
    this.#watched = watched;
  }

  async run(prompts: Prompt[]): Promise<Reviewed> {
    const world = await this.#read(pluck(prompts, 'episodeSeq'));
    return {
      steps: prompts.flatMap((prompt) => this.#step(prompt, world) ?? []),
      settingsOf: world.settingsOf,
    };
  }

  async save(tx: Transaction): Promise<void> {
    const { query, engine } = tx;
    await this.outages.save(tx);
    await this.#links.save(tx);
    if (this.#merged.length > 0)
      await query.deleteFrom('stillhere_outages').where(engine.isAnyOf('seq', this.#merged)).execute();
  }

  async #read(episodeSeqs: number[]): Promise<World> {
    const [db, watched] = [this.#db, this.#watched];
    const episodes = await episodesBySeq(db, episodeSeqs);
    const all = [...episodes.values()];
    for (const link of await linksOf(db, pluck(all, 'seq'))) this.#links.add(link);
    // These include an earlier outage of the same subject that is still settling.
    for (const column of ['agentKey', 'poolKey'] as const)
      for (const outage of await openOutagesOf(db, column, distinct(pluck(all, column))))
        this.outages.add(outage);
    const settingsOf = await readSettings(db, distinct(pluck(all, 'project')), watched.now);
    const subjects = await readSubjects(db, watched, settingsOf, all);
    const troubles = new Map<number, Holdable>();
    for (const episode of all) {
      const subject = subjects(episode);
      if (episode.endedAt === null && subject?.anchor === episode.lastSeen)
        troubles.set(episode.seq, troubleOf(episode, subject, this.#outageOf(episode), watched.now));
    }
    const holds = await readHolds(db, watched, [...troubles.values()], settingsOf);
    const strengths: World['strengths'] = new Map();
    for (const [seq, trouble] of troubles)
      if (trouble.poolKey !== null)
        strengths.set(seq, await readStrength(db, watched, settingsOf(trouble.project), trouble));
    return {
      ...holds,
      episodes,
      strengths,
      troubles,
      subjects,
      outagesBySubject: groupBy(this.outages.rows, subjectOf),
    };
  }

  /** Undefined if there is nothing to decide, as when the episode is over and its end is still to be routed. */
  #step({ episodeSeq, event }: Prompt, world: World): Step | undefined {
    const episode = world.episodes.get(episodeSeq);
    const own = episode && this.#outageOf(episode);
    if (!episode || !own || own.state === 'resolved') return undefined;
    const [subject, trouble] = [world.subjects(episode), world.troubles.get(episodeSeq)];
    const settings = world.settingsOf(episode.project);
    const outage = this.#continued(own, world.outagesBySubject.get(subjectOf(own)) ?? []);
    const before = { ...outage };
    outage.reviewAt = null;
    if (subject)
      Object.assign(outage, { name: subject.name, labels: subject.labels, parentKey: subject.parentKey });
    let found: Found | undefined;
    let worseSince: number | null = null;
    if (event === 'agent.online' || (!event && outage.state === 'settling')) {
      // A silence that no review has seen yet must stop the update about this return all the same.
      if (outage.state === 'firing' && settings.isSilenced(fromJson(outage.labels)))
        outage.hold ??= 'silenced';
      found = this.#whenEnded(outage, episode, subject, event !== undefined);
    } else if (trouble) {
      outage.freshFrom = trouble.freshFrom;
      found = this.#whenOpen(outage, episode, world.holdOf(trouble));
      // Whether its silenced members explain a pool's outage changes with its count.
      if (outage.poolKey !== null && settings.silenced.length > 0)
        outage.reviewAt ??= this.#watched.steady + RECOUNT_MS;
      const strength = world.strengths.get(episodeSeq);
      if (strength && outage.state === 'firing') {
        // A relapse has already lasted its grace.
        if (before.state === 'settling') outage.lowerSince = episode.since;
        worseSince = followCount(outage, strength, trouble, this.#watched);
        outage.reviewAt = Math.min(outage.reviewAt ?? Infinity, this.#watched.steady + WORSENING_CHECK_MS);
      }
    } else if (event) {
      found = this.#whenOpen(outage, episode, holdAtClaim(own.hold, episode));
    }
    // One that has fired can have a hold too, which decides what a channel that subscribes later is told.
    outage.basis = outage.state === 'held' || found?.hold ? settings.bases.held : settings.bases.fired;
    // A child that is surely silent shows that its parent is.
    for (const holder of (found?.hold?.holders ?? []).map((each) => this.outages.add(each)))
      if (holder.isUnconfirmed && !outage.isUnconfirmed) confirm(holder, this.#watched.steady);
    return found && { outage, episode, before, state: outage.state, worseSince, ...found };
  }

  #outageOf({ seq }: EpisodeRow): OutageRow | undefined {
    return this.outages.get(this.#links.require(seq).outageSeq);
  }

  /** An episode that opens while its subject is settling belongs to that outage, and its own is dropped. */
  #continued(own: OutageRow, ofSubject: OutageRow[]): OutageRow {
    const earlier = ofSubject.find(({ seq, state }) => seq < own.seq && state === 'settling');
    if (!earlier) return own;
    this.#links.require(own.episodeSeq).outageSeq = earlier.seq;
    this.#merged.push(own.seq);
    own.state = 'resolved';
    earlier.episodeSeq = own.episodeSeq;
    earlier.episodeCount++;
    earlier.revision++;
    earlier.isUnconfirmed = own.isUnconfirmed;
    earlier.acknowledgedAt ??= own.acknowledgedAt;
    earlier.acknowledgedBy ??= own.acknowledgedBy;
    return earlier;
  }

  #whenOpen(outage: OutageRow, episode: EpisodeRow, hold: Hold | undefined): Found {
    const link = this.#links.require(episode.seq);
    const heldBy = reasonOfHold(hold?.kind);
    const releasedFrom = hold ? null : link.heldBy;
    const state = nextState(outage.state, { isOpen: true, isHeld: hold !== undefined });
    // A failure is news in itself, and only a silence can have held it back.
    const wasHeldBack =
      outage.hold !== null &&
      !UNDECIDED.includes(outage.hold) &&
      (episode.reason !== 'failure' || releasedFrom === 'silence');
    if (outage.state === 'held' && state === 'firing' && releasedFrom && wasHeldBack)
      outage.releasedFrom = releasedFrom;
    // An episode that webhooks have heard of stays announced, whatever holds it later.
    if (link.heldBy !== null || link.trigger === null) link.heldBy = heldBy;
    Object.assign(outage, {
      state,
      reason: episode.reason,
      detail: fullDetailOf(episode),
      endedAt: null,
      endReason: null,
    });
    outage.hold = hold && (state === 'held' || heldBy === 'silence') ? hold.kind : null;
    const doubtMs = untilBeyondDoubt(episode, this.#watched);
    if (doubtMs <= 0) outage.isUnconfirmed = 0;
    const timerMs =
      outage.isUnconfirmed && doubtMs < Infinity ? Math.min(doubtMs, LONGEST_DOUBT_TIMER_MS) : Infinity;
    const waitMs = Math.min(hold?.waitMs ?? Infinity, timerMs);
    if (waitMs < Infinity) outage.reviewAt = this.#watched.steady + Math.ceil(waitMs);

    // A pool pages people instead of its members. Rules still get each member's events, so that they can restart it.
    const trigger =
      (!hold || heldBy === 'pool') && link.trigger !== triggerOf(episode) ? triggerOf(episode) : null;
    link.trigger = trigger ?? link.trigger;
    return { hold, news: hold ? undefined : 'open', releasedFrom, trigger };
  }

  #whenEnded(
    outage: OutageRow,
    episode: EpisodeRow,
    subject: CurrentSubject | undefined,
    isEvent: boolean,
  ): Found {
    const waitMs = subject?.unstableMs ?? 0;
    outage.state = nextState(outage.state, { isOpen: false, isStable: waitMs <= 0 });
    outage.endedAt = episode.endedAt;
    outage.endReason = subject || isEvent ? episode.endReason : 'unregistered';
    if (outage.state === 'settling') outage.reviewAt = this.#watched.steady + Math.ceil(waitMs);
    const trigger = isEvent && this.#links.require(episode.seq).trigger ? 'worker.online' : null;
    return { hold: undefined, news: isEvent ? 'ended' : undefined, releasedFrom: null, trigger };
  }
}
