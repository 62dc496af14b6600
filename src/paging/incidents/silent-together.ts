import type { Expression, SqlBool } from 'kysely';
import { type RawBuilder, sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import { countAgents, LABELS, scanAgents } from '../../agents/select.js';
import { hasLabels, labelTagName, matchesAny } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import { countIf, isFound } from '../../db/expressions.js';
import { fromJson } from '../../db/json.js';
import {
  isOnline,
  mayBeDueWithin,
  mayBeSilentFor,
  stateAt,
  timeoutAt,
} from '../../detection/liveness-sql.js';
import { countMembers } from '../../detection/pools/members.js';
import { groupBy } from '../../support/collections.js';
import { labelPairs } from '../../support/format.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { reasonOfHold, UNDECIDED } from '../holds/hold.js';
import type { PagingSettings, PoolWithOutage } from '../settings.js';
import {
  allowedOutliers,
  type Cluster,
  clusterAround,
  JOIN_WINDOW_MS,
  MOMENT_MS,
  maxSpanOf,
  type Range,
  STORM_SIZE,
  slackOf,
  widened,
} from './clusters.js';
import type { IncidentRow } from './incidents.js';
import { clusterOf } from './incidents.js';
import { isSpareAgent, takesSpares } from './spares.js';

/** A project's agents at one instant. */
export interface FleetView {
  db: Queries;
  watched: WatchedTime;
  settings: PagingSettings;
  /** Leaves out the members of healthy pools. */
  withoutSpares?: boolean;
}

/** How many agents are enough to show what a large group has in common. */
export const SAMPLE_SIZE = 200;
const MAX_CAUSE_CANDIDATES = 16;

/** Offline, or overdue for a heartbeat. With a short grace, most of a storm is not yet offline at its first claim. */
export function isQuiet(watched: WatchedTime): RawBuilder<boolean> {
  const halfTimeout = sql<number>`${timeoutAt(watched)} / 2`;
  // A job's last success says nothing of when it died.
  return sql`(agents.schedule is null and (${stateAt(watched)} = 'offline' or (${isOnline(watched)} and ${mayBeSilentFor(watched, halfTimeout)})))`;
}

/** An agent that is not confirmed yet, or whose outage may still page. */
export const isUndecided = sql<boolean>`(agents."downAt" is null or ${isFound(sql`stillhere_outages
  where "agentKey" = agents.key and state || '' = 'held' and hold in (${sql.join(UNDECIDED.map((kind) => sql.lit(kind)))})`)})`;

/**
 * The quiet agents whose last heartbeat is in the range, and that are confirmed or soon could be. It leaves out those
 * that are silenced, and those in an open incident other than the given one.
 */
function isSilentWithin(
  { watched, settings, withoutSpares }: FleetView,
  { from, to }: Range,
  incidentSeq?: number,
): RawBuilder<boolean> {
  // An agent whose fresh window is about to end is let go together with the incident's others.
  const isInFreshWindow = sql`coalesce(hold = 'silence_ended' and outage."reviewAt" > ${watched.steady + MOMENT_MS}, false)`;
  const isFree = isFound(sql`stillhere_outages as outage
    left join stillhere_incidents as incident on incident.seq = outage."incidentSeq" and incident."endedAt" is null
    where outage."agentKey" = agents.key and outage."endedAt" is null and outage.reason = 'silence' and not ${isInFreshWindow}
      and (incident.seq is null or ${incidentSeq === undefined ? sql`false` : sql`incident.seq = ${incidentSeq}`})`);
  const isDueSoon = mayBeDueWithin(watched, sql`(${JOIN_WINDOW_MS} + ${timeoutAt(watched)} / 3)`);
  return sql`(case when agents."lastSeen" between ${from} and ${to} then ${isQuiet(watched)}
    and case when agents."downAt" is null then ${isDueSoon} else ${isFree} end
    and not ${matchesAny(settings.silenced)} and not ${withoutSpares ? isSpareAgent(settings) : sql`false`} else false end)`;
}

export function countSilent(fleet: FleetView, range: Range, labels: Labels = {}): Promise<number> {
  return countAgents(fleet.db, fleet.settings.project, labels, isSilentWithin(fleet, range));
}

/** Only agents that are offline already, since a message must not call any other silent. */
export function isCountedIn(fleet: FleetView, incident: IncidentRow): RawBuilder<boolean> {
  const withoutSpares = !takesSpares(incident.size, fromJson(incident.cause));
  // An incident that a pool opened early has yet to widen to those that will join it.
  const cluster = clusterOf(incident);
  const range = incident.gathers === 1 ? widened(cluster, slackOf(cluster, incident.timeoutMs)) : cluster;
  return sql`(${isSilentWithin({ withoutSpares, ...fleet }, range, incident.seq)} and ${stateAt(fleet.watched)} = 'offline')`;
}

/** The pools that are below their minimum, and have members that meet the condition, unless they are silenced or in another incident. */
export async function poolsShortOf(
  fleet: FleetView,
  incident: IncidentRow,
  isSilent: Expression<SqlBool>,
): Promise<PoolWithOutage[]> {
  const isCause = sql<boolean>`${isSilent} and ${hasLabels(fromJson(incident.cause))}`;
  const pools: PoolWithOutage[] = [];
  for (const pool of fleet.settings.pools) {
    const { belowSince, outage } = pool;
    const isApart =
      reasonOfHold(outage?.hold) === 'silence' || (outage?.incidentSeq ?? incident.seq) !== incident.seq;
    if (belowSince !== null && !isApart && (await countMembers(fleet.db, pool, isCause)) > 0)
      pools.push(pool);
  }
  return pools;
}

export function isPoolUndecided({ downAt, outage }: PoolWithOutage): boolean {
  return downAt === null || outage?.hold === 'unrouted';
}

/** Whether some agent or pool is still in its grace, and may yet page in the incident. */
export async function awaitsMore(fleet: FleetView, incident: IncidentRow): Promise<boolean> {
  const isSilent = isCountedIn(fleet, incident);
  const agents = await countAgents(
    fleet.db,
    incident.project,
    fromJson(incident.cause),
    sql`${isSilent} and ${isUndecided}`,
  );
  return agents > 0 || (await poolsShortOf(fleet, incident, isSilent)).some(isPoolUndecided);
}

/** The agents that fell silent together with one that was last heard at that time, most of them still in their grace. */
export async function clusterSilentWith(
  fleet: FleetView,
  lastSeen: number,
  timeoutMs: number,
  reachBackMs: number,
): Promise<Cluster> {
  const range = { from: lastSeen - reachBackMs, to: lastSeen + maxSpanOf(timeoutMs) };
  const seconds = await scanAgents(fleet.db, fleet.settings.project, {}, (agents) =>
    agents
      .where(isSilentWithin(fleet, range))
      .select((eb) => [
        eb.fn.min('lastSeen').as('from'),
        eb.fn.max('lastSeen').as('to'),
        countIf().as('size'),
      ])
      .groupBy(sql`agents."lastSeen" / 1000`),
  );
  return clusterAround(lastSeen, seconds, timeoutMs);
}

/** Of the labels that much of a storm has, the one that the fewest living agents have too. */
export async function mostTelling(
  db: Queries,
  project: string,
  size: number,
  shares: Map<string, number>,
): Promise<Labels> {
  let best = { labels: {}, precision: 0, share: 0 };
  for (const [pair, share] of [...shares].slice(0, MAX_CAUSE_CANDIDATES)) {
    const [name = '', ...rest] = pair.split('=');
    const value = rest.join('=');
    const { holders } = await db.query
      .selectFrom('agent_tags')
      .select((eb) => eb.fn.countAll<number>().as('holders'))
      .where('name', '=', labelTagName(name))
      .where('value', '=', value)
      .where(sql<boolean>`(select project from agents where key = "agentKey") = ${project}`)
      .executeTakeFirstOrThrow();
    const precision = Math.min(1, (share * size) / holders);
    if (precision > best.precision || (precision === best.precision && share > best.share)) {
      best = { labels: { [name]: value }, precision, share };
    }
  }
  return best.labels;
}

/** The label that all of a cluster's agents have or, in a storm, all but a few. Those few count as unrelated to it. */
export async function causeOf(fleet: FleetView, cluster: Cluster): Promise<{ cause: Labels; size: number }> {
  const {
    db,
    settings: { project },
  } = fleet;
  const mixed = { cause: {}, size: cluster.size };
  if (cluster.size < 2) return mixed;
  const sample = await scanAgents(db, project, {}, (agents) =>
    agents.where(isSilentWithin(fleet, cluster)).select(LABELS.as('labels')).limit(SAMPLE_SIZE),
  );
  const pairs = groupBy(
    sample.flatMap(({ labels }) => labelPairs(fromJson(labels))),
    (pair) => pair,
  );
  const outliers = cluster.size < STORM_SIZE ? 0 : allowedOutliers(cluster.size);
  const common = [...pairs].filter(([, { length }]) => length >= sample.length - outliers);
  const shares = new Map(common.map(([pair, { length }]) => [pair, length / sample.length]));
  const cause = await mostTelling(db, project, cluster.size, shares);
  const size = Object.keys(cause).length === 0 ? cluster.size : await countSilent(fleet, cluster, cause);
  return cluster.size - size > outliers ? mixed : { cause, size };
}
