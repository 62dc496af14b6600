import { markDown, shiftLastSeen } from '../../agents/deadline-state.js';
import { lockAgents } from '../../agents/locks.js';
import type { AgentRow } from '../../agents/select.js';
import type { Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import { distinct, indexBy, pluck } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { doubtOf } from '../detectors/doubt.js';
import { deadlineOf } from '../detectors/nearest.js';
import type { EpisodeRow } from '../episodes/episodes.js';
import { recordOpenings } from '../episodes/store.js';
import { type Deadline, effectiveThresholds } from '../liveness.js';
import type { Detection } from '../services.js';
import type { Candidate } from './due-agents.js';

export interface Overdue extends Omit<Deadline, 'waitMs'> {
  agent: AgentRow;
}

/** Opens an episode for each agent, which the caller has locked and found to have none open. */
export async function openEpisodes(
  tx: Transaction,
  detection: Detection,
  watched: WatchedTime,
  troubles: Overdue[],
): Promise<EpisodeRow[]> {
  if (troubles.length === 0) return [];
  const opening = troubles.map((trouble) => {
    const { agent, reason, since, watchedMs, gapMs, detail } = trouble;
    const doubt = doubtOf(agent, trouble, watched);
    return {
      project: agent.project,
      agentKey: agent.key,
      poolKey: null,
      agentId: agent.id,
      agentName: agent.name,
      labels: agent.labels,
      adapters: fromJson(agent.adapters),
      subject: agent,
      lastSeen: agent.lastSeen,
      failedAt: reason === 'failure' ? since : null,
      reason,
      since,
      silentMs: watchedMs,
      gapMs,
      detail: detail ?? null,
      doubt: doubt ? toJson(doubt) : null,
      ...effectiveThresholds(agent, watched.defaults),
    };
  });
  const episodes = await recordOpenings(tx, detection, watched, opening);
  const opened = new Set(distinct(pluck(episodes, 'agentKey')));
  await markDown(tx, [...opened]);

  // After a step back of the clock, `lastSeen` can equal an earlier episode's anchor, and the insert is skipped.
  const repeated = troubles.filter(({ agent }) => !opened.has(agent.key));
  if (repeated.length === 0) return episodes;
  await shiftLastSeen(
    tx,
    repeated.map(({ agent }) => agent.key),
  );
  for (const { agent } of repeated) agent.lastSeen++;
  return [...episodes, ...(await openEpisodes(tx, detection, watched, repeated))];
}

export function lockAgentRows(
  tx: Transaction,
  keys: number[],
  lock = tx.engine.lockRows,
): Promise<AgentRow[]> {
  return lockAgents(tx, keys, lock)
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .clearSelect()
    .selectAll(['agents', 'agent_details'])
    .execute();
}

/**
 * Opens an episode for each candidate that is still due, together with its audit and outbox rows. It locks each
 * agent and checks again, so only one replica wins, and an agent that has just sent a heartbeat is left out.
 */
export async function claimEpisodes(
  tx: Transaction,
  detection: Detection,
  candidates: Candidate[],
): Promise<EpisodeRow[]> {
  const anchors = indexBy(candidates, ({ key }) => key);
  const locked = await lockAgentRows(tx, [...anchors.keys()], tx.engine.lockFreeRows);
  const watched = await detection.watchClock.confirmed(tx);
  const due = locked.flatMap((agent) => {
    const deadline = deadlineOf(agent, watched);
    const stillDue = deadline && agent.lastSeen === anchors.get(agent.key)?.lastSeen && deadline.waitMs <= 0;
    return stillDue ? [{ agent, ...deadline }] : [];
  });
  return openEpisodes(tx, detection, watched, due);
}
