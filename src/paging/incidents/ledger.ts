import type { Expression, Insertable, SqlBool } from 'kysely';
import { sql } from 'kysely';
import { type Labels, matchesSelector, sharedLabels } from '../../agents/labels.js';
import type { Queries, Transaction } from '../../db/database.js';
import { Drafts } from '../../db/drafts.js';
import { fromJson, toJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { distinct } from '../../support/collections.js';
import { MINUTE, SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { ringBell } from '../bell.js';
import { reasonOfHold } from '../holds/hold.js';
import type { OutageRow } from '../outages/outage.js';
import type { Step } from '../outages/review.js';
import { reviewHeldWithin } from '../outages/store.js';
import { readSettingsOf } from '../settings.js';
import type { BellTable, Cover, Tally } from '../tables.js';
import type { Cluster, Range } from './clusters.js';
import { contains, JOIN_WINDOW_MS } from './clusters.js';
import type { IncidentRow } from './incidents.js';
import { clusterOf, mayAwaitMore } from './incidents.js';
import type { FleetView } from './silent-together.js';
import { awaitsMore } from './silent-together.js';

/** No incident gathers for longer than this after its last outage. */
const LONGEST_GATHERING_MS = JOIN_WINDOW_MS + 10 * MINUTE;
/** How soon to look again while agents in their grace may yet return or be confirmed. */
export const RECONSIDER_MS = 5 * SECOND;

const UNACKNOWLEDGED = { acknowledgedAt: null, acknowledgedBy: null };

export type Opening = Pick<IncidentRow, 'gathers' | 'origin' | 'timeoutMs'> & Cluster & { cause: Labels };

function count(incident: IncidentRow, change: (tally: Tally) => unknown): void {
  const tally = fromJson(incident.tally);
  change(tally);
  incident.tally = toJson(tally);
}

function countReason({ reasons }: Tally, reason: EpisodeReason, change: number): void {
  reasons[reason] = (reasons[reason] ?? 0) + change;
}

/** Whether the incident's messages had counted this outage when it was acknowledged, although it was not confirmed. */
function wasCounted(
  cover: Cover,
  { labels, releasedFrom }: OutageRow,
  { reason, since, timeoutMs }: EpisodeRow,
): boolean {
  if (releasedFrom !== null) return false;
  if (reason === 'pool_below_minimum') return since <= cover.countedAt;
  const wasOffline = reason === 'silence' && since + timeoutMs <= cover.countedAt;
  return wasOffline && contains(cover, since) && matchesSelector(fromJson(labels), cover.cause);
}

/** The incidents that a batch of outages touches, and their counts. It changes them in memory until `save`. */
export class Ledger {
  readonly #drafts = new Drafts<IncidentRow>('stillhere_incidents', 'seq');
  readonly #opened = new Set<IncidentRow>();
  readonly #ended: IncidentRow[] = [];
  /** Incidents whose range has changed, so that held outages may belong to them now. */
  readonly #widened = new Set<IncidentRow>();
  readonly #db: Queries;
  readonly #watched: WatchedTime;
  #lastSeq: number | undefined;

  constructor(db: Queries, watched: WatchedTime) {
    this.#db = db;
    this.#watched = watched;
  }

  async read(seqs: (number | null)[]): Promise<void> {
    const unknown = distinct(seqs).filter((seq) => !this.#drafts.get(seq));
    if (unknown.length > 0) await this.#read(this.#db.engine.isAnyOf('seq', unknown));
  }

  /** Reads the incidents that an outage has joined lately. */
  readRecent(): Promise<void> {
    return this.#read(
      sql`"joinedAt" >= ${this.#watched.steady - LONGEST_GATHERING_MS} and "endedAt" is null`,
    );
  }

  /** The incident, if it has been read and is open. */
  open(seq: number | null | undefined): IncidentRow | undefined {
    const incident = typeof seq === 'number' ? this.#drafts.get(seq) : undefined;
    return incident?.endedAt === null ? incident : undefined;
  }

  openIn(project: string): IncidentRow[] {
    return this.#drafts.rows.filter((incident) => incident.project === project && incident.endedAt === null);
  }

  require(seq: number): IncidentRow {
    return this.#drafts.require(seq);
  }

  /** Makes an empty incident, named after the episode. */
  async create(
    { outage, episode, releasedFrom }: Step,
    { from, to, size, cause, ...opening }: Opening,
  ): Promise<IncidentRow> {
    // Replicas take turns at this, so the next number is known before the row is stored.
    const last = this.#db.query
      .selectFrom('stillhere_incidents')
      .select(sql<number>`coalesce(max(seq), 0)`.as('seq'));
    this.#lastSeq = (this.#lastSeq ?? (await last.executeTakeFirstOrThrow()).seq) + 1;
    const incident = this.#drafts.add({
      ...opening,
      seq: this.#lastSeq,
      id: episode.id.replace('ep_', 'inc_'),
      project: outage.project,
      reason: outage.reason,
      firstEpisodeId: episode.id,
      firstName: outage.name,
      silentFrom: from,
      silentTo: to,
      size,
      cause: toJson(cause),
      labels: outage.labels,
      episodeCount: 0,
      openCount: 0,
      firingCount: 0,
      tally: toJson({ reasons: {}, fired: 0, behind: 0, back: 0, removed: 0 }),
      joinedAt: this.#watched.steady,
      reviewAt: null,
      openedAt: releasedFrom ? this.#watched.now : episode.openedAt,
      endedAt: null,
      acknowledgedAt: null,
      acknowledgedBy: null,
      cover: null,
    });
    this.#opened.add(incident);
    if (incident.gathers === 1) this.#widened.add(incident);
    return incident;
  }

  widen(incident: IncidentRow, range: Range): void {
    if (contains(clusterOf(incident), range.from) && contains(clusterOf(incident), range.to)) return;
    incident.silentFrom = Math.min(incident.silentFrom, range.from);
    incident.silentTo = Math.max(incident.silentTo, range.to);
    if (incident.gathers === 1) this.#widened.add(incident);
  }

  join(incident: IncidentRow, { outage, episode, state, hold }: Step): void {
    const { reasons } = fromJson(incident.tally);
    const fires = state === 'firing';
    // A pool's labels are those of its selector, and say nothing of its members' zones.
    if (outage.agentKey !== null) {
      const isFirstAgent = incident.episodeCount === (reasons.pool_below_minimum ?? 0);
      incident.labels = isFirstAgent
        ? outage.labels
        : toJson(sharedLabels(fromJson(incident.labels), fromJson(outage.labels)));
    }
    const isBetterLead =
      outage.poolKey === null
        ? outage.reason === 'silence' && incident.reason !== 'silence'
        : incident.reason === 'failure';
    if (fires && isBetterLead)
      Object.assign(incident, { reason: outage.reason, firstName: outage.name, firstEpisodeId: episode.id });
    count(incident, (tally) => {
      countReason(tally, outage.reason, 1);
      if (fires) tally.fired++;
      if (reasonOfHold(hold?.kind) === 'parent') tally.behind++;
    });
    incident.episodeCount++;
    incident.openCount++;
    incident.size = Math.max(incident.size, fromJson(incident.tally).reasons.silence ?? 0);
    incident.joinedAt = this.#watched.steady;
    if (fires) incident.firingCount++;
    outage.incidentSeq = incident.seq;

    const cover = incident.cover && fromJson(incident.cover);
    // Only an incident that gathers counts in its messages what is still in its grace.
    if (cover && incident.gathers === 1 && wasCounted(cover, outage, episode))
      Object.assign(outage, { acknowledgedAt: cover.at, acknowledgedBy: cover.by });
    if (fires && (outage.acknowledgedAt === null || incident.episodeCount === 1))
      Object.assign(incident, {
        acknowledgedAt: outage.acknowledgedAt,
        acknowledgedBy: outage.acknowledgedBy,
      });
  }

  /** Takes out an outage that was only counted. The acknowledgement of that incident was not about its own page. */
  leave({ outage, before }: Step): void {
    if (outage.incidentSeq === null) return;
    const incident = this.require(outage.incidentSeq);
    incident.openCount--;
    // An incident that has ended keeps the counts that it was told with.
    if (incident.endedAt === null) {
      incident.episodeCount--;
      count(incident, (tally) => {
        countReason(tally, before.reason, -1);
        if (reasonOfHold(before.hold) === 'parent') tally.behind = Math.max(0, tally.behind - 1);
      });
    }
    Object.assign(outage, { incidentSeq: null, ...UNACKNOWLEDGED });
  }

  /** For trouble that has become worse than what anyone has seen. */
  unacknowledge(outage: OutageRow): void {
    Object.assign(outage, UNACKNOWLEDGED);
    this.unacknowledgeIncident(outage.incidentSeq);
  }

  unacknowledgeIncident(seq: number | null): void {
    Object.assign(this.open(seq) ?? {}, UNACKNOWLEDGED);
  }

  changeReason({ outage, before }: Step): void {
    if (outage.incidentSeq === null || outage.incidentSeq !== before.incidentSeq) return;
    const incident = this.require(outage.incidentSeq);
    count(incident, (tally) => {
      countReason(tally, before.reason, -1);
      countReason(tally, outage.reason, 1);
    });
    if (incident.firstName === outage.name) incident.reason = outage.reason;
  }

  resolve({ outage, before }: Step): void {
    if (outage.incidentSeq === null) return;
    const incident = this.require(outage.incidentSeq);
    incident.openCount--;
    if (before.state !== 'held') incident.firingCount--;
    count(incident, (tally) => tally[outage.endReason === 'unregistered' ? 'removed' : 'back']++);
  }

  /** Ends the incidents in which nothing fires. One that awaits more agents stays open, since it can never reopen. */
  async endIdle(seqs: (number | null)[]): Promise<void> {
    const [db, watched] = [this.#db, this.#watched];
    const { now, steady } = watched;
    const fleetOf = async (project: string): Promise<FleetView> => ({
      db,
      watched,
      settings: await readSettingsOf(db, project, now),
    });
    for (const incident of distinct(seqs).flatMap((seq) => this.open(seq) ?? [])) {
      if (incident.firingCount > 0) {
        incident.reviewAt = null;
      } else if (
        mayAwaitMore(incident, steady) &&
        (await awaitsMore(await fleetOf(incident.project), incident))
      ) {
        incident.reviewAt = steady + RECONSIDER_MS;
      } else {
        Object.assign(incident, { endedAt: now, reviewAt: null });
        this.#ended.push(incident);
      }
    }
  }

  saveChanges(tx: Transaction): Promise<void> {
    return this.#drafts.save(tx);
  }

  async save(tx: Transaction): Promise<void> {
    const { now, steady } = this.#watched;
    const opened = [...this.#opened];
    if (opened.length > 0) await tx.query.insertInto('stillhere_incidents').values(opened).execute();
    for (const incident of opened) this.#drafts.markStored(incident);
    await this.saveChanges(tx);
    const items = (event: string, incidents: IncidentRow[]): Insertable<BellTable>[] =>
      incidents.map(({ project, seq }) => ({ project, event, incidentSeq: seq, createdAt: now }));
    await ringBell(tx, [...items('agent.offline', opened), ...items('agent.online', this.#ended)]);
    for (const incident of [...this.#widened].filter(({ size }) => size > 1))
      await reviewHeldWithin(tx, incident.project, clusterOf(incident), steady);
  }

  async #read(wanted: Expression<SqlBool>): Promise<void> {
    const rows = await this.#db.query.selectFrom('stillhere_incidents').selectAll().where(wanted).execute();
    for (const row of rows.toSorted((a, b) => a.seq - b.seq)) this.#drafts.add(row);
  }
}
