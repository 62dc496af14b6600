import { type AuditEntry, type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Transaction } from '../db/database.js';
import { fromJson } from '../db/schema.js';
import { lockAgents } from '../directory/locks.js';
import { indexBy } from '../support/collections.js';
import { isDue } from './deadlines.js';
import { announce, type EpisodeRow, episodeIdOf, toEpisode } from './episodes.js';
import type { Candidate } from './review.js';
import { silenceSince, thresholdsOf } from './silence.js';
import type { Timelines } from './timeline.js';

function auditEntryOf(row: EpisodeRow, adapters: string[]): AuditEntry {
  const { id, agentName, lastSeen, silentSeconds, gapSeconds, timeoutSeconds, graceSeconds } = toEpisode(row);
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
    },
  };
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
  const locked = await lockAgents(tx, [...anchors.keys()], tx.engine.lockFreeRows)
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .clearSelect()
    .selectAll('agents')
    .select(['name', 'labels', 'adapters'])
    .execute();
  const timeline = await timelines.confirmed(tx);
  const due = locked.filter(
    (agent) => agent.lastSeen === anchors.get(agent.key)?.lastSeen && isDue(agent, timeline),
  );
  if (due.length === 0) return [];

  const episodes = await tx.query
    .insertInto('agent_offline_alerts')
    .values(
      due.map((agent) => ({
        id: episodeIdOf(agent.key, agent.lastSeen),
        project: agent.project,
        agentKey: agent.key,
        agentId: agent.id,
        agentName: agent.name,
        labels: agent.labels,
        lastSeen: agent.lastSeen,
        openedAt: timeline.now,
        ...thresholdsOf(agent, timeline.defaults),
        ...silenceSince(timeline.stretches, agent.lastSeen),
      })),
    )
    .onConflict((conflict) => conflict.column('id').doNothing())
    .returningAll()
    .execute();
  const opened = new Set(episodes.map(({ agentKey }) => agentKey));
  await tx.query
    .updateTable('agents')
    .set((eb) => ({ downAt: eb.ref('lastSeen'), checkAt: null }))
    .where(tx.engine.isAnyOf('key', [...opened]))
    .execute();

  // After a step back of the clock, a last heartbeat can fall on an earlier episode's very anchor.
  const repeated = due.map(({ key }) => key).filter((key) => !opened.has(key));
  if (repeated.length > 0) {
    await tx.query
      .updateTable('agents')
      .set((eb) => ({ lastSeen: eb('lastSeen', '+', 1) }))
      .where(tx.engine.isAnyOf('key', repeated))
      .execute();
  }

  const adapters = new Map(due.map((agent) => [agent.key, fromJson(agent.adapters)]));
  await audit.append(
    tx,
    episodes.map((row) => auditEntryOf(row, adapters.get(row.agentKey) ?? [])),
  );
  await announce(tx, 'agent.offline', episodes);
  return episodes;
}
