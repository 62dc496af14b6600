import type { Expression, Selectable, SelectQueryBuilder, SqlBool } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { beforeSeq, type Page, PageQuery, readPage } from '../../db/page.js';
import type { Schema } from '../../db/schema.js';
import { Store } from '../../db/store.js';
import { indexBy } from '../../support/collections.js';
import { line, Timestamp } from '../../support/fields.js';
import { toIso, toSeconds } from '../../support/time.js';
import { END_REASONS, EPISODE_REASONS, type EpisodeTable, HOLD_REASONS } from '../tables.js';

export type EpisodeRow = Selectable<EpisodeTable>;

export const Episode = z.object({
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
  heldBy: z.enum(HOLD_REASONS).nullable().describe('What keeps it from being announced.'),
  openedAt: Timestamp,
  endedAt: Timestamp.nullable(),
  endReason: z.enum(END_REASONS).nullable(),
  durationSeconds: z.number().nullable().describe('From the beginning of the trouble to the end.'),
  silentSeconds: z.number().describe('The silence when the outage was confirmed, less any gaps.'),
  gapSeconds: z.number().nullable().describe('Time in that silence when Stillhere was not watching.'),
  timeoutSeconds: z.number(),
  graceSeconds: z.number(),
  acknowledgedAt: Timestamp.nullable(),
  acknowledgedBy: z.string().nullable(),
});
export type Episode = z.output<typeof Episode>;

export const EpisodeQuery = PageQuery.extend({
  state: z.enum(['open', 'ended']).optional(),
  agentId: line(300).optional(),
});
export type EpisodeQuery = z.output<typeof EpisodeQuery>;

export function episodeIdOf(agentKey: number, lastSeen: number): string {
  return `ep_${agentKey < 0 ? 'pool_' : ''}${Math.abs(agentKey).toString(36)}_${lastSeen.toString(36)}`;
}

export function toEpisode(row: EpisodeRow): Episode {
  return {
    id: row.id,
    agentId: row.agentId,
    agentName: row.agentName,
    labels: fromJson(row.labels),
    lastSeen: toIso(row.lastSeen),
    reason: row.reason,
    detail: row.detail,
    since: toIso(row.since),
    heldBy: row.heldBy,
    openedAt: toIso(row.openedAt),
    endedAt: toIso(row.endedAt),
    endReason: row.endReason,
    // A step back of the clock must not make an outage look shorter than its confirmed silence.
    durationSeconds: toSeconds(row.endedAt && Math.max(row.endedAt - row.since, row.silentMs)),
    silentSeconds: toSeconds(row.silentMs),
    gapSeconds: toSeconds(row.gapMs),
    timeoutSeconds: toSeconds(row.timeoutMs),
    graceSeconds: toSeconds(row.graceMs),
    acknowledgedAt: toIso(row.acknowledgedAt),
    acknowledgedBy: row.acknowledgedBy,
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
  const wanted = seqs.filter((seq) => seq !== null);
  const rows = await db.query
    .selectFrom('agent_offline_alerts')
    .selectAll()
    .where(db.engine.isAnyOf('seq', wanted))
    .execute();
  return indexBy(rows, (row) => row.seq);
}

export async function openEpisodesOf(db: Queries, agentKeys: number[]): Promise<Map<number, EpisodeRow>> {
  const rows = await db.query
    .selectFrom('agent_offline_alerts')
    .selectAll()
    .where(db.engine.isAnyOf('agentKey', agentKeys))
    .where('endedAt', 'is', null)
    .execute();
  return indexBy(rows, (row) => row.agentKey);
}

export const episodeStore = new Store('agent_offline_alerts', 'episode', 'ep');

/** Newest first. */
export function listEpisodes(
  db: Queries,
  project: string,
  filter: EpisodeQuery,
  incidentSeq?: number,
): Promise<Page<Episode>> {
  let select = db.query
    .selectFrom('agent_offline_alerts')
    .selectAll()
    .where('project', '=', project)
    .where('seq', '<', beforeSeq(filter));
  if (filter.state) select = select.where('endedAt', filter.state === 'open' ? 'is' : 'is not', null);
  if (incidentSeq) select = select.where('incidentSeq', '=', incidentSeq);
  if (filter.agentId) select = select.where('agentId', '=', filter.agentId);
  return readPage(select.orderBy('seq', 'desc'), filter, 'seq', toEpisode);
}
