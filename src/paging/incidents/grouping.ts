import type { Labels } from '../../agents/labels.js';
import type { Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import { type EpisodeRow, lockEpisodes } from '../../detection/episodes/episodes.js';
import { annotateEpisodes } from '../../detection/episodes/store.js';
import { groupBy, pluck } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { ringBell } from '../bell.js';
import { beatIntervalOf, JOIN_WINDOW_MS, STORM_SIZE } from './clusters.js';
import type { IncidentRow } from './incidents.js';
import { ALONE, incidentFor, timeoutOf } from './placement.js';
import { mostTelling } from './silent-together.js';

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
  // An incident that grew into a storm slowly had no cause when it opened, so the cause is found now.
  if (incident.size === STORM_SIZE) {
    const shares = new Map(Object.entries(shared).map((entry) => [entry.join('='), 1]));
    incident.cause = toJson(await mostTelling(tx, incident.project, incident.size, shares));
  }
}

/** Puts each new episode in an incident, and sets its `incidentSeq`. */
export async function groupEpisodes(
  tx: Transaction,
  watched: WatchedTime,
  episodes: EpisodeRow[],
): Promise<void> {
  if (episodes.length === 0) return;
  await lockEpisodes(tx, tx.engine.isAnyOf('seq', pluck(episodes, 'seq'))).execute();
  const known = await tx.query
    .selectFrom('stillhere_incidents')
    .selectAll()
    .where('joinUntil', '>=', watched.steady)
    .modifyEnd(tx.engine.lockRows)
    .execute();
  known.sort((a, b) => a.seq - b.seq);
  const assigned: [IncidentRow, EpisodeRow][] = [];
  for (const episode of episodes.toSorted((a, b) => a.since - b.since)) {
    const incident = await incidentFor(tx, { db: tx, watched, project: episode.project }, known, episode);
    await join(tx, incident, episode, watched.steady);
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
    const seqs = pairs.map(([, episode]) => episode.seq);
    await annotateEpisodes(tx, tx.engine.isAnyOf('seq', seqs), {
      incidentSeq: seq,
      ...(acknowledgedAt !== null && acknowledgement),
    });
    if (opens)
      await ringBell(tx, [{ project, event: 'agent.offline', incidentSeq: seq, createdAt: watched.now }]);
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
