import { sql } from 'kysely';
import { markUp } from '../../agents/deadline-state.js';
import { lockFreeAgents } from '../../agents/locks.js';
import type { Queries, Transaction } from '../../db/database.js';
import { distinct, pluck } from '../../support/collections.js';
import type { EpisodeRow } from '../episodes/episodes.js';
import { recordEnds } from '../episodes/store.js';
import { forgetOverdueRuns } from '../jobs/runs.js';
import type { Detection } from '../services.js';
import type { EndReason } from '../tables.js';

const SCAN_SIZE = 2000;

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
    .$narrowType<{ agentKey: number }>()
    .orderBy('agentKey')
    .limit(SCAN_SIZE)
    .execute();
  return {
    agentKeys: rows.filter(({ over }) => over === 1).map(({ agentKey }) => agentKey),
    next: rows[SCAN_SIZE - 1]?.agentKey,
  };
}

/** Ends these agents' open episodes, where they are over. Those whose rows are locked are left for a later scan. */
export async function endEpisodes(
  tx: Transaction,
  { audit, watchClock }: Detection,
  agentKeys: number[],
): Promise<EpisodeRow[]> {
  const { locked } = await lockFreeAgents(tx, agentKeys);
  const keys = agentKeys.filter((key) => !locked.has(key));
  const reason = sql<EndReason>`case when ${agentsAnchor} is null then 'unregistered' else 'heartbeat' end`;
  const episodes = await recordEnds(
    tx,
    audit,
    sql`${tx.engine.isAnyOf('agentKey', keys)} and ${isOver}`,
    reason,
  );
  if (episodes.length === 0) return [];
  const agents = await markUp(tx, distinct(pluck(episodes, 'agentKey')));
  for (const agent of agents.filter(({ runningSince }) => runningSince !== null))
    await forgetOverdueRuns(tx, agent, (await watchClock.confirmed(tx)).now);
  return episodes;
}
