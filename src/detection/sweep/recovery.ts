import { type Expression, type SqlBool, sql } from 'kysely';
import { lockAgents } from '../../agents/locks.js';
import { CHECK_NOW } from '../../agents/store.js';
import { type AuditEntry, type AuditLog, SYSTEM_ACTOR } from '../../audit/log.js';
import type { Queries, Transaction } from '../../db/database.js';
import type { Timelines } from '../../time/watched-time.js';
import { announceEnds } from '../episodes/announce.js';
import { type EpisodeRow, lockEpisodes, toEpisode } from '../episodes/episodes.js';
import { maxRunOf, WATCHED_COLUMNS, type WatchedAgent } from '../liveness.js';
import type { EndReason } from '../tables.js';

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

/** Ends the open episodes that meet the condition, together with their audit and outbox rows. */
export async function recordEnds(
  tx: Transaction,
  audit: AuditLog,
  wanted: Expression<SqlBool>,
  endReason: Expression<EndReason>,
): Promise<EpisodeRow[]> {
  const episodes = await tx.query
    .updateTable('agent_offline_alerts')
    .set({ endedAt: tx.engine.now(), endReason, reviewAt: null })
    .where(tx.engine.isAmong('seq', lockEpisodes(tx, sql`${wanted} and "endedAt" is null`)))
    .returningAll()
    .execute();
  await audit.append(tx, episodes.map(auditEntryOf));
  await announceEnds(tx, episodes);
  return episodes;
}

/** A run that was overdue during an outage has been paged for, and must not page again as it ends. */
async function forgetOverdueRuns(
  tx: Transaction,
  timelines: Timelines,
  agents: WatchedAgent[],
): Promise<void> {
  for (const agent of agents) {
    const { now } = await timelines.confirmed(tx);
    await tx.query
      .deleteFrom('agent_runs')
      .where('agentKey', '=', agent.key)
      .where('startedAt', '<=', now - maxRunOf(agent))
      .execute();
    const runningSince = sql<
      number | null
    >`(select min("startedAt") from agent_runs where "agentKey" = agents.key)`;
    await tx.query.updateTable('agents').set({ runningSince }).where('key', '=', agent.key).execute();
  }
}

/** Ends these agents' open episodes, where they are over. */
export async function endEpisodes(
  tx: Transaction,
  audit: AuditLog,
  timelines: Timelines,
  agentKeys: number[],
): Promise<EpisodeRow[]> {
  await lockAgents(tx, agentKeys).execute();
  const reason = sql<EndReason>`case when ${agentsAnchor} is null then 'unregistered' else 'heartbeat' end`;
  const episodes = await recordEnds(
    tx,
    audit,
    sql`${tx.engine.isAnyOf('agentKey', agentKeys)} and ${isOver}`,
    reason,
  );
  if (episodes.length === 0) return [];
  const agents = await tx.query
    .updateTable('agents')
    .set({ downAt: null, checkAt: CHECK_NOW })
    .where(
      tx.engine.isAnyOf(
        'key',
        episodes.map(({ agentKey }) => agentKey),
      ),
    )
    .returning(WATCHED_COLUMNS)
    .execute();
  await forgetOverdueRuns(
    tx,
    timelines,
    agents.filter(({ runningSince }) => runningSince !== null),
  );
  return episodes;
}
