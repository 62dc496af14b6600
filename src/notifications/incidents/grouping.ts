import type { Transaction } from '../../db/database.js';
import { fromJson, type Labels, toJson } from '../../db/schema.js';
import { type EpisodeRow, lockEpisodes } from '../../detection/episodes.js';
import type { Timeline } from '../../detection/timeline.js';
import { matchesSelector } from '../../directory/agent.js';
import { groupBy } from '../../support/collections.js';
import { MINUTE, SECOND } from '../../support/time.js';
import { ringBell } from '../bell.js';
import { causeOf, cohortOf, countSilent, mostTelling, type Survey } from './cohort.js';
import type { IncidentRow } from './incidents.js';
import {
  allowedOutliers,
  beatIntervalOf,
  type Cluster,
  contains,
  maxSpanOf,
  reachOf,
  STORM_SIZE,
  slackOf,
  widen,
} from './together.js';

const JOIN_WINDOW_MS = 5 * MINUTE;
/** The `joinUntil` of an agent that was set apart from a storm, which must not gather that storm. */
const ALONE = 0;

export function clusterOf({ silentFrom, silentTo, size }: IncidentRow): Cluster {
  return { from: silentFrom, to: silentTo, size };
}

/** Only silence is spread out by the agents' own beats. Failures and missed slots come at their true time. */
const EXACT_TIMEOUT_MS = 30 * SECOND;

function timeoutOf({ reason, timeoutMs }: EpisodeRow): number {
  return reason === 'silence' ? timeoutMs : EXACT_TIMEOUT_MS;
}

function fits(incident: IncidentRow, episode: EpisodeRow): boolean {
  const cluster = clusterOf(incident);
  return (
    contains(widen(cluster, slackOf(cluster, timeoutOf(episode))), episode.since) &&
    matchesSelector(fromJson(episode.labels), fromJson(incident.cause))
  );
}

/** Whether the episode is one of many that lie just outside the incident, in time or by label. */
async function isAnotherWave(
  survey: Survey,
  incident: IncidentRow,
  { timeoutMs }: EpisodeRow,
): Promise<boolean> {
  const cluster = clusterOf(incident);
  const near = await countSilent(survey, widen(cluster, reachOf(cluster, timeoutMs)));
  const inside = await countSilent(
    survey,
    widen(cluster, slackOf(cluster, timeoutMs)),
    fromJson(incident.cause),
  );
  return near - inside > allowedOutliers(cluster.size);
}

async function openIncident(
  tx: Transaction,
  survey: Survey,
  episode: EpisodeRow,
  alone: boolean,
): Promise<IncidentRow> {
  const { since, reason } = episode;
  const lone = { from: since, to: since, size: 1, cause: {} };
  const cohort = alone || reason !== 'silence' ? lone : await cohortOf(survey, episode);
  const storm = { ...cohort, ...(await causeOf(survey, cohort)) };
  const isOutlier = alone || !matchesSelector(fromJson(episode.labels), storm.cause);
  const { from, to, size, cause } = isOutlier ? lone : storm;
  return tx.query
    .insertInto('stillhere_incidents')
    .values({
      id: episode.id.replace('ep_', 'inc_'),
      project: episode.project,
      reason,
      firstEpisodeId: episode.id,
      firstName: episode.agentName,
      silentFrom: from,
      silentTo: to,
      cause: toJson(cause),
      labels: episode.labels,
      size,
      episodeCount: 0,
      openCount: 0,
      joinUntil: isOutlier ? ALONE : survey.timeline.steady,
      openedAt: episode.openedAt,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
}

async function incidentFor(
  tx: Transaction,
  survey: Survey,
  known: IncidentRow[],
  episode: EpisodeRow,
): Promise<IncidentRow> {
  const { project, since, reason } = episode;
  const timeoutMs = timeoutOf(episode);
  const near = known.filter(
    (incident) =>
      incident.project === project &&
      incident.reason === reason &&
      incident.joinUntil !== ALONE &&
      since - incident.silentFrom <= maxSpanOf(timeoutMs) &&
      contains(widen(clusterOf(incident), reachOf(clusterOf(incident), timeoutMs)), since),
  );
  const fitting = near.find((incident) => fits(incident, episode));
  if (fitting) return fitting;
  const [storm] = near;
  // Nothing shows that a failure is coming, so there is no telling a second wave from a stray one.
  if (storm && (reason !== 'silence' || (await isAnotherWave(survey, storm, episode)))) return storm;
  const withinStorm =
    storm !== undefined && contains(widen(clusterOf(storm), beatIntervalOf(timeoutMs)), since);
  const opened = await openIncident(tx, survey, episode, withinStorm || reason === 'pool_below_minimum');
  known.push(opened);
  return opened;
}

function sharedLabels(ours: Labels, theirs: Labels): Labels {
  return Object.fromEntries(Object.entries(ours).filter(([name, value]) => theirs[name] === value));
}

async function join(
  tx: Transaction,
  incident: IncidentRow,
  episode: EpisodeRow,
  steady: number,
): Promise<void> {
  const labels = fromJson(episode.labels);
  const shared = sharedLabels(fromJson(incident.labels), labels);
  incident.labels = toJson(shared);
  incident.cause = toJson(sharedLabels(fromJson(incident.cause), labels));
  incident.silentFrom = Math.min(incident.silentFrom, episode.since);
  incident.silentTo = Math.max(incident.silentTo, episode.since);
  incident.episodeCount++;
  incident.openCount++;
  if (incident.joinUntil !== ALONE)
    incident.joinUntil = steady + JOIN_WINDOW_MS + beatIntervalOf(timeoutOf(episode));
  if (incident.episodeCount <= incident.size) return;
  incident.size = incident.episodeCount;
  // With little or no grace a storm is not seen coming, so its cause is found as it grows.
  if (incident.size === STORM_SIZE) {
    const shares = new Map(Object.entries(shared).map((entry) => [entry.join('='), 1]));
    incident.cause = toJson(await mostTelling(tx, incident.size, shares));
  }
}

/** Puts each new episode in an incident, and sets its `incidentSeq`. */
export async function groupEpisodes(
  tx: Transaction,
  timeline: Timeline,
  episodes: EpisodeRow[],
): Promise<void> {
  if (episodes.length === 0) return;
  await lockEpisodes(
    tx,
    tx.engine.isAnyOf(
      'seq',
      episodes.map(({ seq }) => seq),
    ),
  ).execute();
  const known = await tx.query
    .selectFrom('stillhere_incidents')
    .selectAll()
    .where('joinUntil', '>=', timeline.steady)
    .modifyEnd(tx.engine.lockRows)
    .execute();
  known.sort((a, b) => a.seq - b.seq);
  const assigned: [IncidentRow, EpisodeRow][] = [];
  for (const episode of episodes.toSorted((a, b) => a.since - b.since)) {
    const incident = await incidentFor(tx, { db: tx, timeline, project: episode.project }, known, episode);
    await join(tx, incident, episode, timeline.steady);
    episode.incidentSeq = incident.seq;
    assigned.push([incident, episode]);
  }

  for (const [incident, pairs] of groupBy(assigned, ([each]) => each)) {
    const { seq, project, silentFrom, silentTo, cause, labels, size, episodeCount, openCount, joinUntil } =
      incident;
    const opens = openCount === pairs.length;
    // An acknowledgement covers a storm as it grows, but not an outage that comes after all were back.
    const { acknowledgedAt = null, acknowledgedBy = null } = opens ? {} : incident;
    const acknowledgement = { acknowledgedAt, acknowledgedBy };
    await tx.query
      .updateTable('stillhere_incidents')
      .set({
        silentFrom,
        silentTo,
        cause,
        labels,
        size,
        episodeCount,
        openCount,
        joinUntil,
        endedAt: null,
        ...acknowledgement,
      })
      .where('seq', '=', seq)
      .execute();
    await tx.query
      .updateTable('agent_offline_alerts')
      .set({ incidentSeq: seq, ...(acknowledgedAt !== null && acknowledgement) })
      .where(
        tx.engine.isAnyOf(
          'seq',
          pairs.map(([, episode]) => episode.seq),
        ),
      )
      .execute();
    if (opens)
      await ringBell(tx, [{ project, event: 'agent.offline', incidentSeq: seq, createdAt: timeline.now }]);
  }
}

/** Takes ended episodes out of their incidents' counts. An incident ends with its last one. */
export async function countEnds(tx: Transaction, episodes: EpisodeRow[], endedAt: number): Promise<void> {
  for (const [seq, ended] of groupBy(episodes, ({ incidentSeq }) => incidentSeq)) {
    const incident = await tx.query
      .updateTable('stillhere_incidents')
      .set((eb) => ({ openCount: eb('openCount', '-', ended.length) }))
      .where('seq', '=', seq)
      .returning(['project', 'openCount'])
      .executeTakeFirst();
    if (incident?.openCount !== 0) continue;
    await tx.query.updateTable('stillhere_incidents').set({ endedAt }).where('seq', '=', seq).execute();
    await ringBell(tx, [
      { project: incident.project, event: 'agent.online', incidentSeq: seq, createdAt: endedAt },
    ]);
  }
}
