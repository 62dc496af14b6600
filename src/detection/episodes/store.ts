import type { Expression, Insertable, SqlBool, UpdateObject } from 'kysely';
import { sql } from 'kysely';
import type { AuditEntry } from '../../audit/log.js';
import { type AuditLog, SYSTEM_ACTOR } from '../../audit/log.js';
import type { Transaction } from '../../db/database.js';
import type { Schema } from '../../db/schema.js';
import { indexBy } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Detection, Holdable } from '../services.js';
import type { EndReason, EpisodeTable } from '../tables.js';
import { announceEnds, announceOpenings } from './announce.js';
import type { EpisodeRow } from './episodes.js';
import { episodeIdOf, lockEpisodes, toEpisode } from './episodes.js';

export type NewEpisode = Holdable &
  Omit<Insertable<EpisodeTable>, 'id' | 'openedAt'> & { adapters: string[] };

function openingEntryOf(row: EpisodeRow, adapters: string[]): AuditEntry {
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
export async function recordOpenings(
  tx: Transaction,
  { audit, readHolds }: Detection,
  watched: WatchedTime,
  opening: NewEpisode[],
): Promise<EpisodeRow[]> {
  const holdOf = await readHolds(tx, watched, opening);
  const episodes = await tx.query
    .insertInto('agent_offline_alerts')
    .values(
      opening.map(({ adapters: _adapters, ...episode }) => ({
        id: episodeIdOf(episode.agentKey, episode.lastSeen),
        openedAt: watched.now,
        ...episode,
        ...holdOf(episode),
      })),
    )
    .onConflict((conflict) => conflict.column('id').doNothing())
    .returningAll()
    .execute();
  const byKey = indexBy(opening, ({ agentKey }) => agentKey);
  await audit.append(
    tx,
    episodes.map((row) => openingEntryOf(row, byKey.get(row.agentKey)?.adapters ?? [])),
  );
  await announceOpenings(tx, episodes);
  tx.afterCommit('episodesOpened', episodes);
  return episodes;
}

function endEntryOf(row: EpisodeRow): AuditEntry {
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
  await audit.append(tx, episodes.map(endEntryOf));
  await announceEnds(tx, episodes);
  return episodes;
}

/** The columns in which `paging` keeps what people have been told of an episode. */
type PagingColumn =
  | 'heldBy'
  | 'reviewAt'
  | 'freshFrom'
  | 'incidentSeq'
  | 'acknowledgedAt'
  | 'acknowledgedBy'
  | 'settleAt'
  | 'continues';

/** Sets those columns on the episodes that meet the condition, and says how many there were. */
export async function annotateEpisodes(
  tx: Transaction,
  wanted: Expression<SqlBool>,
  columns: Pick<UpdateObject<Schema, 'agent_offline_alerts'>, PagingColumn>,
): Promise<number> {
  const { numUpdatedRows } = await tx.query
    .updateTable('agent_offline_alerts')
    .set(columns)
    .where(wanted)
    .executeTakeFirstOrThrow();
  return Number(numUpdatedRows);
}
