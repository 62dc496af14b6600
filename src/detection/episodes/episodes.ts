import type { Expression, Selectable, SelectQueryBuilder, SqlBool } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import type { Schema } from '../../db/schema.js';
import { distinct, indexBy } from '../../support/collections.js';
import { Timestamp } from '../../support/fields.js';
import { toIso, toSeconds } from '../../support/time.js';
import { END_REASONS, EPISODE_REASONS, type EpisodeTable } from '../tables.js';

export type EpisodeRow = Selectable<EpisodeTable>;

export const EpisodeFacts = z.object({
  id: z.string(),
  agentId: z.string(),
  agentName: z.string(),
  labels: z.record(z.string(), z.string()),
  lastSeen: Timestamp.describe('The last heartbeat before the outage.'),
  reason: z.enum(EPISODE_REASONS),
  detail: z.string().nullable(),
  since: Timestamp.describe(
    'When the trouble began: the last heartbeat, the missed slot, the start of the run or the failure.',
  ),

  openedAt: Timestamp,
  endedAt: Timestamp.nullable(),
  endReason: z.enum(END_REASONS).nullable(),
  durationSeconds: z.number().nullable().describe('From the beginning of the trouble to the end.'),
  silentSeconds: z.number().describe('The silence when the outage was confirmed, less any gaps.'),
  gapSeconds: z.number().nullable().describe('Time in that silence when Stillhere was not watching.'),
  timeoutSeconds: z.number(),
  graceSeconds: z.number(),
});
export type EpisodeFacts = z.output<typeof EpisodeFacts>;

export function episodeIdOf({
  agentKey,
  poolKey,
  lastSeen,
}: Pick<EpisodeRow, 'agentKey' | 'poolKey' | 'lastSeen'>): string {
  return `ep_${agentKey?.toString(36) ?? `pool_${poolKey?.toString(36)}`}_${lastSeen.toString(36)}`;
}

export function toEpisodeFacts(row: EpisodeRow): EpisodeFacts {
  return {
    id: row.id,
    agentId: row.agentId,
    agentName: row.agentName,
    labels: fromJson(row.labels),
    lastSeen: toIso(row.lastSeen),
    reason: row.reason,
    detail: row.detail,
    since: toIso(row.since),

    openedAt: toIso(row.openedAt),
    endedAt: toIso(row.endedAt),
    endReason: row.endReason,
    // A step back of the clock must not make an outage look shorter than its confirmed silence.
    durationSeconds: toSeconds(row.endedAt && Math.max(row.endedAt - row.since, row.silentMs)),
    silentSeconds: toSeconds(row.silentMs),
    gapSeconds: toSeconds(row.gapMs),
    timeoutSeconds: toSeconds(row.timeoutMs),
    graceSeconds: toSeconds(row.graceMs),
  };
}

/** In one order, so that two changes to many episodes never deadlock. */
export function lockEpisodes(
  { query, engine }: Transaction,
  wanted: Expression<SqlBool>,
): SelectQueryBuilder<Schema, 'agent_offline_alerts', { seq: number }> {
  return query
    .selectFrom('agent_offline_alerts')
    .select('seq')
    .where(wanted)
    .orderBy('seq')
    .modifyEnd(engine.lockRows);
}

export async function episodesBySeq(
  db: Queries,
  seqs: (number | null)[],
): Promise<Map<number | null, EpisodeRow>> {
  const wanted = distinct(seqs);
  if (wanted.length === 0) return new Map();
  const rows = await db.query
    .selectFrom('agent_offline_alerts')
    .selectAll()
    .where(db.engine.isAnyOf('seq', wanted))
    .execute();
  return indexBy(rows, (row) => row.seq);
}

/** Its detail, followed by those of any further failures. */
export function fullDetailOf({
  detail,
  laterDetails,
}: Pick<EpisodeRow, 'detail' | 'laterDetails'>): string | null {
  const details = distinct([detail, ...fromJson(laterDetails)]);
  return details.length > 0
    ? details.reduce((text, later) => `${text}${text.endsWith('.') ? '' : '.'} Then: ${later}`)
    : null;
}
