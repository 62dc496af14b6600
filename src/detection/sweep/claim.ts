import type { Insertable } from 'kysely';
import { lockAgents } from '../../agents/locks.js';
import type { AgentRow } from '../../agents/select.js';
import { CHECK_NOW } from '../../agents/store.js';
import { type AuditEntry, type AuditLog, SYSTEM_ACTOR } from '../../audit/log.js';
import type { Transaction } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { type Holdable, readHolds } from '../../paging/holds/holds.js';
import { indexBy } from '../../support/collections.js';
import type { Timeline, Timelines } from '../../time/watched-time.js';
import { announceOpenings } from '../episodes/announce.js';
import { type EpisodeRow, episodeIdOf, toEpisode } from '../episodes/episodes.js';
import { type Deadline, deadlineOf, effectiveThresholds } from '../liveness.js';
import type { EpisodeTable } from '../tables.js';
import type { Candidate } from './due-agents.js';

export type Outage = Holdable & Omit<Insertable<EpisodeTable>, 'id' | 'openedAt'> & { adapters: string[] };

function auditEntryOf(row: EpisodeRow, adapters: string[]): AuditEntry {
  const { id, agentName, lastSeen, silentSeconds, gapSeconds, timeoutSeconds, graceSeconds, reason, heldBy } =
    toEpisode(row);
  return {
    project: row.project,
    actor: SYSTEM_ACTOR,
    action: 'agent.offline_detected',
    target: row.agentId,
    details: {
      episodeId: id,
      name: agentName,
      adapters,
      lastSeen,
      silentSeconds,
      gapSeconds,
      timeoutSeconds,
      graceSeconds,
      reason,
      heldBy,
    },
  };
}

/** Stores episodes, with their audit rows and, unless something holds them, their events. */
export async function recordOutages(
  tx: Transaction,
  audit: AuditLog,
  timeline: Timeline,
  outages: Outage[],
): Promise<EpisodeRow[]> {
  const holdOf = await readHolds(tx, timeline, outages);
  const episodes = await tx.query
    .insertInto('agent_offline_alerts')
    .values(
      outages.map(({ adapters: _adapters, ...outage }) => ({
        id: episodeIdOf(outage.agentKey, outage.lastSeen),
        openedAt: timeline.now,
        ...outage,
        ...holdOf(outage),
      })),
    )
    .onConflict((conflict) => conflict.column('id').doNothing())
    .returningAll()
    .execute();
  const byKey = indexBy(outages, ({ agentKey }) => agentKey);
  await audit.append(
    tx,
    episodes.map((row) => auditEntryOf(row, byKey.get(row.agentKey)?.adapters ?? [])),
  );
  await announceOpenings(tx, episodes);
  return episodes;
}

export interface Trouble extends Omit<Deadline, 'waitMs'> {
  agent: AgentRow;
  detail?: string;
}

/** Opens an episode for each agent, which the caller has locked and found to have none open. */
export async function openEpisodes(
  tx: Transaction,
  audit: AuditLog,
  timeline: Timeline,
  troubles: Trouble[],
): Promise<EpisodeRow[]> {
  if (troubles.length === 0) return [];
  const outages = troubles.map(({ agent, reason, since, silentMs, gapMs, detail }) => ({
    project: agent.project,
    agentKey: agent.key,
    agentId: agent.id,
    agentName: agent.name,
    labels: agent.labels,
    adapters: fromJson(agent.adapters),
    lastSeen: agent.lastSeen,
    stableMs: agent.stableMs,
    freshFrom: null,
    reason,
    since,
    silentMs,
    gapMs,
    detail,
    ...effectiveThresholds(agent, timeline.defaults),
  }));
  const episodes = await recordOutages(tx, audit, timeline, outages);
  const opened = new Set(episodes.map(({ agentKey }) => agentKey));
  await tx.query
    .updateTable('agents')
    // An ephemeral agent is looked at again, to be cleared away in time.
    .set((eb) => ({
      downAt: eb.ref('lastSeen'),
      checkAt: eb.case().when('ephemeral', '=', 1).then(CHECK_NOW).end(),
    }))
    .where(tx.engine.isAnyOf('key', [...opened]))
    .execute();

  // After a step back of the clock, a last heartbeat can fall on an earlier episode's very anchor.
  const repeated = troubles.filter(({ agent }) => !opened.has(agent.key));
  if (repeated.length === 0) return episodes;
  await tx.query
    .updateTable('agents')
    .set((eb) => ({ lastSeen: eb('lastSeen', '+', 1) }))
    .where(
      tx.engine.isAnyOf(
        'key',
        repeated.map(({ agent }) => agent.key),
      ),
    )
    .execute();
  for (const { agent } of repeated) agent.lastSeen++;
  return [...episodes, ...(await openEpisodes(tx, audit, timeline, repeated))];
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
 * Opens an episode for each candidate that is still due, together with its audit and outbox rows.
 * Whoever holds an agent's row decides, so of several replicas one wins, and a heartbeat that
 * arrived since the selection yields nothing.
 */
export async function claimEpisodes(
  tx: Transaction,
  audit: AuditLog,
  timelines: Timelines,
  candidates: Candidate[],
): Promise<EpisodeRow[]> {
  const anchors = indexBy(candidates, ({ key }) => key);
  const locked = await lockAgentRows(tx, [...anchors.keys()], tx.engine.lockFreeRows);
  const timeline = await timelines.confirmed(tx);
  const due = locked.flatMap((agent) => {
    const deadline = deadlineOf(agent, timeline);
    const stillDue = deadline && agent.lastSeen === anchors.get(agent.key)?.lastSeen && deadline.waitMs <= 0;
    return stillDue ? [{ agent, ...deadline }] : [];
  });
  return openEpisodes(tx, audit, timeline, due);
}
