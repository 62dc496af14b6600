import { sql } from 'kysely';
import { matchesSelector, sharedLabels } from '../../agents/labels.js';
import type { Drafts } from '../../db/drafts.js';
import { isFound } from '../../db/expressions.js';
import { fromJson, toJson } from '../../db/json.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { distinct, groupBy, pluck, remember } from '../../support/collections.js';
import { labelPairs } from '../../support/format.js';
import { longestBeatOf } from '../holds/by-parent.js';
import type { OutageRow } from '../outages/outage.js';
import { subjectOf } from '../outages/outage.js';
import type { Step } from '../outages/review.js';
import { openOutagesOf } from '../outages/store.js';
import {
  aloneAt,
  expectationOf,
  fitting,
  incidentSilentWith,
  sharingSilentLabel,
  stormBeside,
} from './by-heartbeat.js';
import { burstOrigin, isBurst, originOf, withOrigin } from './by-origin.js';
import { beatIntervalOf, maxSpanOf, STORM_SIZE } from './clusters.js';
import type { IncidentRow } from './incidents.js';
import { isGathering } from './incidents.js';
import type { Ledger } from './ledger.js';
import type { FleetView } from './silent-together.js';
import { mostTelling } from './silent-together.js';
import { isSpare, takesSpares } from './spares.js';
import type { Witness } from './witnesses.js';
import { Witnesses } from './witnesses.js';

/** Silent agents come first, since the others find their incident through them. */
const ORDER: EpisodeReason[] = ['silence', 'pool_below_minimum'];

function inOrder(steps: Step[]): Step[] {
  const rankOf = ({ episode }: Step): number =>
    ORDER.includes(episode.reason) ? ORDER.indexOf(episode.reason) : ORDER.length;
  return steps.toSorted((a, b) => rankOf(a) - rankOf(b) || a.episode.since - b.episode.since);
}

function isJob({ episode }: Step): boolean {
  return episode.reason === 'missed_run' || episode.reason === 'overrun';
}

/** A job does not share a lone agent's cause merely by sharing a label. */
function mayExplain(silent: number, step: Step): boolean {
  return silent > 1 || !isJob(step);
}

function ownWitness({ outage, episode: { since, timeoutMs, graceMs } }: Step): Witness | undefined {
  const { agentKey, labels, reason } = outage;
  return reason === 'silence' && agentKey !== null
    ? { agentKey, since, timeoutMs, graceMs, labels: fromJson(labels) }
    : undefined;
}

/** Finds the incident of each outage in a batch, for one project. */
export class Placement {
  readonly #fleet: FleetView;
  readonly #ledger: Ledger;
  readonly #outages: Drafts<OutageRow>;
  readonly #witnesses: Witnesses;
  /** The incidents that each subject has been in. It has reported since, or its hold has ended, so it never rejoins. */
  #visited = new Map<string, Pick<OutageRow, 'incidentSeq'>[]>();
  readonly #outageOfAgent = new Map<number, Pick<OutageRow, 'reason' | 'incidentSeq'> | undefined>();

  constructor(fleet: FleetView, ledger: Ledger, outages: Drafts<OutageRow>) {
    this.#fleet = fleet;
    this.#ledger = ledger;
    this.#outages = outages;
    this.#witnesses = new Witnesses(fleet);
  }

  /** Each outage that fires gets an incident. One that is held only joins an incident that explains it. */
  async place(firing: Step[], held: Step[]): Promise<void> {
    await this.#readVisits([...firing, ...held]);
    const silent = pluck(firing, 'outage').filter(({ reason }) => reason === 'silence');
    const children =
      silent.length > 0 ? await this.#witnesses.childrenOf(distinct(pluck(silent, 'agentKey'))) : undefined;
    const parents = await this.#witnesses.byKey(distinct(pluck(silent, 'parentKey')));
    const unexplained: Step[] = [];
    for (const step of inOrder(firing)) {
      const { agentKey, parentKey } = step.outage;
      if (!(await this.#placeByHeartbeats(step, children?.get(agentKey), parents.get(parentKey))))
        unexplained.push(step);
    }
    for (const [reason, steps] of groupBy(unexplained, ({ episode }) => episode.reason))
      await this.#placeByOrigin(reason, steps);
    for (const step of held) await this.#placeHeld(step);
  }

  async #readVisits(steps: Step[]): Promise<void> {
    const { db } = this.#fleet;
    const visits = [];
    for (const column of ['agentKey', 'poolKey'] as const) {
      const keys = distinct(steps.map(({ outage }) => outage[column]));
      const select = db.query.selectFrom('stillhere_outages').select(['agentKey', 'poolKey', 'incidentSeq']);
      if (keys.length > 0)
        visits.push(await select.where(db.engine.isAnyOf(column, keys)).where(isInOpenIncident).execute());
    }
    this.#visited = groupBy(visits.flat(), subjectOf);
  }

  #admits(incident: IncidentRow | undefined, { outage }: Step): incident is IncidentRow {
    return (
      incident !== undefined &&
      !this.#visited.get(subjectOf(outage))?.some(({ incidentSeq }) => incidentSeq === incident.seq)
    );
  }

  #candidates(step: Step): IncidentRow[] {
    return this.#ledger.openIn(step.outage.project).filter((incident) => this.#admits(incident, step));
  }

  #gathering(step: Step): IncidentRow[] {
    return this.#candidates(step).filter((incident) => isGathering(incident, this.#fleet.watched.steady));
  }

  /** The open incident of an agent that is down now, for one of these reasons. */
  async #incidentOf({ agentKey }: Witness, reasons: EpisodeReason[]): Promise<IncidentRow | undefined> {
    if (!this.#outageOfAgent.has(agentKey))
      this.#outageOfAgent.set(agentKey, (await openOutagesOf(this.#fleet.db, 'agentKey', [agentKey])).at(-1));
    const outage = this.#outageOfAgent.get(agentKey);
    const seq = outage && reasons.includes(outage.reason) ? outage.incidentSeq : null;
    await this.#ledger.read([seq]);
    return this.#ledger.open(seq);
  }

  async #join(incident: IncidentRow, step: Step, witness?: Witness): Promise<void> {
    const { outage } = step;
    const sizeBefore = incident.size;
    this.#ledger.join(incident, step);
    remember(this.#visited, subjectOf(outage), () => []).push({ incidentSeq: incident.seq });
    if (outage.agentKey !== null) this.#outageOfAgent.set(outage.agentKey, outage);
    if (witness || incident.gathers === 0) {
      const time = witness?.since ?? outage.since;
      this.#ledger.widen(incident, { from: time, to: time });
    }
    if (!witness) return;
    incident.cause = toJson(sharedLabels(fromJson(incident.cause), witness.labels));
    // An incident that grew one agent at a time had no cause when it opened, so the cause is found now.
    if (
      incident.size > sizeBefore &&
      incident.cause === '{}' &&
      incident.size > 1 &&
      incident.size <= STORM_SIZE
    ) {
      const shares = new Map(labelPairs(fromJson(incident.labels)).map((pair) => [pair, 1]));
      const cause = await mostTelling(this.#fleet.db, incident.project, incident.size, shares);
      incident.cause = toJson(await this.#witnesses.ifTelling(cause, incident.size));
    }
  }

  async #witnessOf(step: Step, child: Witness | undefined): Promise<Witness | undefined> {
    const { episode, outage } = step;
    const own = ownWitness(step);
    // A gateway seldom has the labels of what is behind it, and must not look unrelated for that.
    if (own) return { ...own, labels: { ...own.labels, ...child?.labels } };
    if (episode.reason === 'pool_below_minimum')
      return this.#witnesses.ofPool(episode, outage.releasedFrom !== null);
    return isJob(step) ? this.#witnesses.ofJob(episode, fromJson(outage.labels)) : undefined;
  }

  /** Says whether silent agents explain the outage, in which case it is now in their incident. */
  async #placeByHeartbeats(
    step: Step,
    child: Witness | undefined,
    parent: Witness | undefined,
  ): Promise<boolean> {
    const witness = await this.#witnessOf(step, child);
    if (!witness) return false;
    const isOwn = witness.agentKey === step.outage.agentKey;
    const hasJoined = isOwn
      ? await this.#joinFamily(step, witness, distinct([child, parent]))
      : await this.#joinWitness(step, witness);
    if (hasJoined) return true;
    const { watched, settings } = this.#fleet;
    const isLongSilent =
      watched.now - witness.since > witness.timeoutMs + witness.graceMs + maxSpanOf(witness.timeoutMs);
    if (isJob(step) && isLongSilent) return false;

    const gathering = this.#gathering(step).filter(({ size }) => mayExplain(size, step));
    const found = await incidentSilentWith(this.#fleet, this.#witnesses, gathering, witness);
    const origin = step.outage.releasedFrom && originOf(step, settings);
    const releasedWith = found
      ? undefined
      : withOrigin(this.#candidates(step), step.episode.reason, origin, watched);
    const incident =
      found ??
      releasedWith ??
      (await this.#open(step, witness, origin, stormBeside(gathering, witness) !== undefined));
    if (incident) await this.#join(incident, step, releasedWith ? undefined : witness);
    return incident !== undefined;
  }

  /** An agent joins the incident of a parent or a child that fell silent with it. */
  async #joinFamily(step: Step, own: Witness, family: Witness[]): Promise<boolean> {
    const isNear = (kin: Witness): boolean =>
      Math.abs(kin.since - own.since) <= longestBeatOf(kin.since < own.since ? kin : own);
    for (const kin of family.filter(isNear)) {
      const incident = await this.#incidentOf(kin, ['silence']);
      if (!this.#admits(incident, step)) continue;
      await this.#join(incident, step, { ...own, labels: { ...own.labels, ...kin.labels } });
      return true;
    }
    return false;
  }

  /** A pool or a job joins its witness's incident. A pool's member may have said why it stopped. */
  async #joinWitness(step: Step, witness: Witness): Promise<boolean> {
    const incident = await this.#incidentOf(witness, isJob(step) ? ['silence'] : ['silence', 'failure']);
    if (!this.#admits(incident, step) || !mayExplain(incident.size, step)) return false;
    await this.#join(incident, step);
    return true;
  }

  async #open(
    step: Step,
    witness: Witness,
    origin: string | null,
    isBesideStorm: boolean,
  ): Promise<IncidentRow | undefined> {
    const isOwn = witness.agentKey === step.outage.agentKey;
    const opening = isBesideStorm
      ? { ...aloneAt(witness.since, witness.timeoutMs), gathers: 1 }
      : await expectationOf(this.#fleet, this.#witnesses, witness, isOwn);
    const { cause, from, to, size, timeoutMs } = opening;
    if (!mayExplain(size, step)) return undefined;
    // Looking back from a pool's or a job's witness can find agents that another incident has counted already.
    const counting = isOwn
      ? undefined
      : this.#gathering(step).find(({ silentFrom, silentTo }) => silentFrom <= to && from <= silentTo);
    if (counting) return counting;
    // A job with a short grace pages before the agents that died with it look silent. If someone has taken that page
    // for a mere job, the agents need a page of their own.
    const early = this.#candidates(step).find(
      (incident) =>
        size > 1 &&
        incident.gathers === 0 &&
        incident.acknowledgedAt === null &&
        incident.firingCount > 0 &&
        (incident.reason === 'missed_run' || incident.reason === 'overrun') &&
        incident.silentFrom >= from - beatIntervalOf(timeoutMs) &&
        Object.keys(cause).length > 0 &&
        matchesSelector(fromJson(incident.labels), cause),
    );
    if (!early || !(await this.#witnesses.isDown(cause)))
      return this.#ledger.create(step, { ...opening, origin });
    Object.assign(early, {
      gathers: 1,
      size,
      timeoutMs,
      cause: toJson(cause),
      silentFrom: from,
      silentTo: from,
    });
    this.#ledger.widen(early, opening);
    return early;
  }

  async #placeByOrigin(reason: EpisodeReason, steps: Step[]): Promise<void> {
    const { settings, watched } = this.#fleet;
    const origins = new Map(steps.map((step) => [step, originOf(step, settings)]));
    const isNew = (step: Step): boolean =>
      !withOrigin(this.#candidates(step), reason, origins.get(step) ?? null, watched);
    const toOpen = new Set(steps.filter(isNew).map((step) => origins.get(step))).size;
    const bursts = isBurst(this.#ledger.openIn(settings.project), reason, toOpen, watched.steady);
    for (const [step, origin] of origins) {
      const candidates = this.#candidates(step);
      const { since, timeoutMs } = step.episode;
      const incident =
        withOrigin(candidates, reason, origin, watched) ??
        withOrigin(candidates, reason, burstOrigin(reason), watched) ??
        (await this.#ledger.create(step, {
          ...aloneAt(since, timeoutMs),
          gathers: 0,
          origin: bursts ? burstOrigin(reason) : origin,
        }));
      await this.#join(incident, step);
    }
  }

  async #placeHeld(step: Step): Promise<void> {
    const witness = ownWitness(step);
    const [parent] = step.hold?.kind === 'parent_down' ? step.hold.holders : [];
    const { settings, watched } = this.#fleet;
    const takesIt = ({ size, cause }: IncidentRow, member: Witness): boolean =>
      !isSpare(settings, watched, member) ||
      (takesSpares(size, fromJson(cause)) && matchesSelector(member.labels, fromJson(cause)));
    const gathering =
      parent || !witness ? [] : this.#gathering(step).filter((incident) => takesIt(incident, witness));
    const incident = parent
      ? this.#ledger.open(this.#outages.require(parent.seq).incidentSeq)
      : witness &&
        (fitting(gathering, witness) ?? (await sharingSilentLabel(this.#witnesses, gathering, witness)));
    if (!this.#admits(incident, step)) return this.#joinPool(step);
    this.#ledger.leave(step);
    // Children are in their parent's incident whatever their labels, so they do not change its cause.
    await this.#join(
      incident,
      step,
      witness && parent ? { ...witness, labels: fromJson(incident.cause) } : witness,
    );
  }

  /** A member that goes offline while its pool is short is counted with it. It is no witness, so the incident gathers no others for it. */
  async #joinPool(step: Step): Promise<void> {
    const { since, timeoutMs } = step.episode;
    const pools = step.hold?.kind === 'pool_down' ? step.hold.holders : [];
    const incident = pools
      .filter((pool) => pool.since < since + timeoutMs)
      .map(({ seq }) => this.#ledger.open(this.#outages.require(seq).incidentSeq))
      .find((each) => this.#admits(each, step));
    if (!incident) return;
    this.#ledger.leave(step);
    await this.#join(incident, step);
  }
}

const isInOpenIncident = isFound(sql`stillhere_incidents as incident
  where incident.seq = stillhere_outages."incidentSeq" and incident."endedAt" is null`);
