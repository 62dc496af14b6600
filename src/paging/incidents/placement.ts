import { type Labels, matchesSelector } from '../../agents/labels.js';
import type { Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { SECOND } from '../../support/time.js';
import {
  type Cluster,
  contains,
  maxSpanOf,
  mostStrays,
  type Range,
  reachOf,
  STORM_SIZE,
  slackOf,
} from './clusters.js';
import type { IncidentRow } from './incidents.js';
import { causeOf, clusterSilentWith, countSilent, type FleetView } from './silent-together.js';

/** The `joinUntil` of an incident that takes no other episode. */
export const ALONE = 0;

/** Used for failures and missed runs. Their times are exact, so the agent's own timeout says nothing of their spread. */
const EXACT_TIMEOUT_MS = 30 * SECOND;

export function timeoutOf({ reason, timeoutMs }: EpisodeRow): number {
  return reason === 'silence' ? timeoutMs : EXACT_TIMEOUT_MS;
}

export function clusterOf({ silentFrom, silentTo, size }: IncidentRow): Cluster {
  return { from: silentFrom, to: silentTo, size };
}

/**
 * The incident's range with a margin. The later margin goes by the incident's own timeout, because an agent that
 * sent a heartbeat well after the others stopped did not die with them.
 */
function around(
  incident: IncidentRow,
  episode: EpisodeRow,
  marginOf: (cluster: Cluster, timeoutMs: number) => number,
): Range {
  const cluster = clusterOf(incident);
  return {
    from: cluster.from - marginOf(cluster, timeoutOf(episode)),
    to: cluster.to + marginOf(cluster, incident.timeoutMs),
  };
}

function fits(incident: IncidentRow, episode: EpisodeRow): boolean {
  return (
    contains(around(incident, episode, slackOf), episode.since) &&
    matchesSelector(fromJson(episode.labels), fromJson(incident.cause))
  );
}

/** Whether the episode is one of many that lie just outside the storm, counting those already set apart. */
async function isAnotherWave(
  fleet: FleetView,
  storm: IncidentRow,
  episode: EpisodeRow,
  setApart: number,
): Promise<boolean> {
  // Failures come without warning, so a second wave cannot be told from a lone failure. Both join the storm.
  if (episode.reason !== 'silence') return true;
  const near = await countSilent(fleet, around(storm, episode, reachOf));
  const inside = await countSilent(fleet, around(storm, episode, slackOf), fromJson(storm.cause));
  return setApart + near - inside > mostStrays(storm.size);
}

/** The agents that a new incident expects: those that fell silent with this one, unless it is unrelated to them. */
async function expectationOf(
  fleet: FleetView,
  episode: EpisodeRow,
  besideStorm: boolean,
): Promise<Cluster & { cause: Labels; alone?: boolean }> {
  const { since, reason } = episode;
  const lone = { from: since, to: since, size: 1, cause: {} };
  if (besideStorm || reason !== 'silence') return { ...lone, alone: reason === 'pool_below_minimum' };
  const cluster = await clusterSilentWith(fleet, episode);
  const storm = { ...cluster, ...(await causeOf(fleet, cluster)) };
  // An agent without the storm's label was merely confirmed first. Its incident must not collect the storm's agents.
  return matchesSelector(fromJson(episode.labels), storm.cause) ? storm : { ...lone, alone: true };
}

async function openIncident(
  tx: Transaction,
  fleet: FleetView,
  episode: EpisodeRow,
  besideStorm: boolean,
): Promise<IncidentRow> {
  const { from, to, size, cause, alone } = await expectationOf(fleet, episode, besideStorm);
  return tx.query
    .insertInto('stillhere_incidents')
    .values({
      id: episode.id.replace('ep_', 'inc_'),
      project: episode.project,
      reason: episode.reason,
      firstEpisodeId: episode.id,
      firstName: episode.agentName,
      silentFrom: from,
      silentTo: to,
      timeoutMs: timeoutOf(episode),
      cause: toJson(cause),
      labels: episode.labels,
      size,
      episodeCount: 0,
      openCount: 0,
      joinUntil: alone ? ALONE : fleet.watched.steady,
      openedAt: episode.openedAt,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
}

/** The incident that the episode belongs to: one of the known, or a new one, which is added to them. */
export async function incidentFor(
  tx: Transaction,
  fleet: FleetView,
  known: IncidentRow[],
  episode: EpisodeRow,
): Promise<IncidentRow> {
  const { project, since, reason } = episode;
  const near = known.filter(
    (incident) =>
      incident.project === project &&
      incident.reason === reason &&
      incident.joinUntil !== ALONE &&
      since - incident.silentFrom <= maxSpanOf(incident.timeoutMs) &&
      contains(around(incident, episode, reachOf), since),
  );
  const storms = near.filter(({ size }) => size >= STORM_SIZE);
  const small = near.filter(({ size }) => size < STORM_SIZE);
  const fitting = storms.find((incident) => fits(incident, episode));
  if (fitting) return fitting;
  const [storm] = storms;
  const setApart = small.reduce((sum, { episodeCount }) => sum + episodeCount, 0);
  if (storm && (await isAnotherWave(fleet, storm, episode, setApart))) return storm;
  const joined = small.find((incident) => fits(incident, episode));
  if (joined) return joined;
  const opened = await openIncident(tx, fleet, episode, storm !== undefined);
  known.push(opened);
  return opened;
}
