import { sql } from 'kysely';
import { type AuditEntry, type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Queries, Transaction } from '../db/database.js';
import type { EndReason } from '../db/schema.js';
import { lockAgents } from '../directory/locks.js';
import { CHECK_NOW } from '../directory/registry.js';
import { announce, type EpisodeRow, lockEpisodes, toEpisode } from './episodes.js';

export const SCAN_SIZE = 2000;

const agentsAnchor = sql<
  number | null
>`(select "lastSeen" from agents where key = agent_offline_alerts."agentKey")`;

/** True once the episode's agent has a new anchor or is gone. */
const isOver = sql<boolean>`coalesce(${agentsAnchor}, -1) <> agent_offline_alerts."lastSeen"`;

export interface Scan {
  agentKeys: number[];
  /** Where to go on from; undefined at the end. */
  next: number | undefined;
}

/** Reads a slice of the open episodes, for returns that this replica did not see itself. */
export async function scanForRecoveries(db: Queries, afterKey: number): Promise<Scan> {
  const rows = await db.query
    .selectFrom('agent_offline_alerts')
    .select(['agentKey', sql<number>`cast(${isOver} as integer)`.as('over')])
    .where('endedAt', 'is', null)
    .where('agentKey', '>', afterKey)
    .orderBy('agentKey')
    .limit(SCAN_SIZE)
    .execute();
  return {
    agentKeys: rows.filter(({ over }) => over === 1).map(({ agentKey }) => agentKey),
    next: rows[SCAN_SIZE - 1]?.agentKey,
  };
}

function auditEntryOf(row: EpisodeRow): AuditEntry {
  const { id, agentName, endReason, durationSeconds } = toEpisode(row);
  return {
    project: row.project,
    actor: SYSTEM_ACTOR,
    action: 'agent.recovered',
    target: row.agentId,
    details: { episodeId: id, name: agentName, reason: endReason, durationSeconds },
  };
}

/** Ends these agents' open episodes, where they are over, together with their audit and outbox rows. */
export async function endEpisodes(
  tx: Transaction,
  audit: AuditLog,
  agentKeys: number[],
): Promise<EpisodeRow[]> {
  await lockAgents(tx, agentKeys).execute();
  const open = sql<boolean>`${tx.engine.isAnyOf('agentKey', agentKeys)} and "endedAt" is null`;
  const episodes = await tx.query
    .updateTable('agent_offline_alerts')
    .set({
      endedAt: tx.engine.now(),
      endReason: sql<EndReason>`case when ${agentsAnchor} is null then 'unregistered' else 'heartbeat' end`,
    })
    .where(tx.engine.isAmong('seq', lockEpisodes(tx, open)))
    .where(isOver)
    .returningAll()
    .execute();
  if (episodes.length === 0) return [];
  await tx.query
    .updateTable('agents')
    .set({ downAt: null, checkAt: CHECK_NOW })
    .where(
      tx.engine.isAnyOf(
        'key',
        episodes.map(({ agentKey }) => agentKey),
      ),
    )
    .execute();
  await audit.append(tx, episodes.map(auditEntryOf));
  await announce(tx, 'agent.online', episodes);
  return episodes;
}
