import { type RawBuilder, sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import { type AgentKeySelect, selectAgentKeys } from '../../agents/select.js';
import { labelTagName } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { mayBeDueWithin, mayBeSilentFor, stateAt, timeoutAt } from '../../detection/liveness-sql.js';
import type { WatchedTime } from '../../time/watched-time.js';
import {
  allowedOutliers,
  beatIntervalOf,
  type Cluster,
  clusterAround,
  JOIN_WINDOW_MS,
  maxSpanOf,
  type Range,
  STORM_SIZE,
} from './clusters.js';

/** A project's agents at one instant. */
export interface FleetView {
  db: Queries;
  watched: WatchedTime;
  project: string;
}

const SAMPLE_SIZE = 200;
const MAX_CAUSE_CANDIDATES = 16;

/** Offline, or overdue for a heartbeat. With a short grace, most of a storm is not yet offline at its first claim. */
function isQuiet(watched: WatchedTime): RawBuilder<boolean> {
  const halfTimeout = sql<number>`${timeoutAt(watched)} / 2`;
  return sql`(${stateAt(watched)} = 'offline' or (${stateAt(watched)} = 'online' and ${mayBeSilentFor(watched, halfTimeout)}))`;
}

/** The quiet agents whose last heartbeat is in the range, and that are in no incident yet but soon could be. */
function selectSilent(
  { db, watched, project }: FleetView,
  { from, to }: Range,
  labels: Labels = {},
): AgentKeySelect {
  const timeout = timeoutAt(watched);
  const isUnassigned = sql<boolean>`exists (select 1 from agent_offline_alerts as episode
    where episode."agentKey" = agents.key and episode."endedAt" is null and episode."incidentSeq" is null
      and episode."heldBy" is null and episode.reason = 'silence')`;
  const isDueSoon = mayBeDueWithin(watched, sql`(${JOIN_WINDOW_MS} + ${timeout} / 3)`);
  // A child is left out if its parent is silent too, because the parent may yet hold its outage.
  const hasNoCover = sql<boolean>`(agents."parentKey" is null or exists (select 1 from agents as parent
    where parent.key = agents."parentKey" and parent."lastSeen" > agents."lastSeen" + ${timeout} / 2))`;
  return (
    selectAgentKeys(db, project, { labels })
      .where((eb) => eb.between('agents.lastSeen', from, to))
      .where(isQuiet(watched))
      .where(
        sql<boolean>`case when agents."downAt" is null then ${isDueSoon} and ${hasNoCover} else ${isUnassigned} end`,
      )
      // A job's last success says nothing of when it died.
      .where('agents.schedule', 'is', null)
  );
}

export async function countOf(select: AgentKeySelect): Promise<number> {
  const { count } = await select
    .select((eb) => eb.fn.countAll<number>().as('count'))
    .executeTakeFirstOrThrow();
  return count;
}

export function countSilent(fleet: FleetView, range: Range, labels?: Labels): Promise<number> {
  return countOf(selectSilent(fleet, range, labels));
}

/** Counts only the agents that are offline already, since a message must not call any other silent. */
export function countOffline(fleet: FleetView, range: Range, labels: Labels): Promise<number> {
  return countOf(selectSilent(fleet, range, labels).where(stateAt(fleet.watched), '=', 'offline'));
}

/** The agents that fell silent together with this one, most of them still in their grace. */
export async function clusterSilentWith(
  fleet: FleetView,
  { lastSeen, timeoutMs }: EpisodeRow,
): Promise<Cluster> {
  const span = maxSpanOf(timeoutMs);
  const seconds = await selectSilent(fleet, {
    from: lastSeen - beatIntervalOf(timeoutMs),
    to: lastSeen + span,
  })
    .select((eb) => [
      eb.fn.min('lastSeen').as('from'),
      eb.fn.max('lastSeen').as('to'),
      eb.fn.countAll<number>().as('size'),
    ])
    .groupBy(sql`agents."lastSeen" / 1000`)
    .execute();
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

/** The label that all but a few of a storm's agents have. Those few count as unrelated to it. */
export async function causeOf(fleet: FleetView, cluster: Cluster): Promise<{ cause: Labels; size: number }> {
  const mixed = { cause: {}, size: cluster.size };
  if (cluster.size < STORM_SIZE) return mixed;
  // With a join and a limit, PostgreSQL would start from every agent's details.
  const sample = await selectSilent(fleet, cluster)
    .select((eb) =>
      eb
        .selectFrom('agent_details')
        .select('labels')
        .whereRef('agentKey', '=', 'agents.key')
        .$asScalar()
        .as('labels'),
    )
    .limit(SAMPLE_SIZE)
    .execute();
  const counts = new Map<string, number>();
  for (const { labels } of sample) {
    for (const pair of Object.entries(fromJson(labels)).map((entry) => entry.join('='))) {
      counts.set(pair, (counts.get(pair) ?? 0) + 1);
    }
  }
  const outliers = allowedOutliers(cluster.size);
  const common = [...counts].filter(([, count]) => count >= sample.length - outliers);
  const cause = await mostTelling(
    fleet.db,
    fleet.project,
    cluster.size,
    new Map(common.map(([pair, count]) => [pair, count / sample.length])),
  );
  const size = await countSilent(fleet, cluster, cause);
  return cluster.size - size > outliers ? mixed : { cause, size };
}
