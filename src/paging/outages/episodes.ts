import type { SelectQueryBuilder } from 'kysely';
import { z } from 'zod';
import { selectById } from '../../agents/select.js';
import type { Queries } from '../../db/database.js';
import type { Page } from '../../db/page.js';
import { beforeSeq, PageQuery, readPage } from '../../db/page.js';
import type { Schema } from '../../db/schema.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { EpisodeFacts, toEpisodeFacts } from '../../detection/episodes/episodes.js';
import type { EpisodeTable } from '../../detection/tables.js';
import { distinct, indexBy } from '../../support/collections.js';
import { notFound } from '../../support/errors.js';
import { line, Timestamp } from '../../support/fields.js';
import { toIso } from '../../support/time.js';
import { HOLD_REASONS } from '../holds/hold.js';
import type { OutageEpisodeTable, OutageTable } from '../tables.js';
import type { OutageRow } from './outage.js';
import type { Link } from './store.js';

/** An episode as the API and webhooks show it: the fact, and what became of it. */
export const Episode = EpisodeFacts.extend({
  heldBy: z.enum(HOLD_REASONS).nullable().describe('What keeps it from being announced.'),
  unconfirmed: z
    .literal(true)
    .optional()
    .describe('Present while the ping that would have prevented it may have been lost.'),
  acknowledgedAt: Timestamp.nullable(),
  acknowledgedBy: z.string().nullable(),
});
export type Episode = z.output<typeof Episode>;

export const EpisodeQuery = PageQuery.extend({
  state: z.enum(['open', 'ended']).optional(),
  agentId: line(300)
    .optional()
    .describe('Episodes of a removed agent are left out while another has its id.'),
});
export type EpisodeQuery = z.output<typeof EpisodeQuery>;

export type ShownEpisodeRow = EpisodeRow &
  Pick<Link, 'heldBy' | 'outageSeq'> &
  Pick<OutageRow, 'incidentSeq' | 'isUnconfirmed' | 'acknowledgedAt' | 'acknowledgedBy'>;

function selectEpisodes(
  db: Queries,
): SelectQueryBuilder<
  Schema & { episode: EpisodeTable; link: OutageEpisodeTable; outage: OutageTable },
  'episode' | 'link' | 'outage',
  ShownEpisodeRow
> {
  return db.query
    .selectFrom('agent_offline_alerts as episode')
    .innerJoin('stillhere_outage_episodes as link', 'link.episodeSeq', 'episode.seq')
    .innerJoin('stillhere_outages as outage', 'outage.seq', 'link.outageSeq')
    .selectAll('episode')
    .select([
      'link.heldBy',
      'link.outageSeq',
      'outage.incidentSeq',
      'outage.isUnconfirmed',
      'outage.acknowledgedAt',
      'outage.acknowledgedBy',
    ]);
}

export function toEpisode(row: ShownEpisodeRow): Episode {
  const { heldBy, acknowledgedAt, acknowledgedBy } = row;
  const doubt = row.isUnconfirmed && row.doubt !== null ? { unconfirmed: true as const } : {};
  return { ...toEpisodeFacts(row), heldBy, ...doubt, acknowledgedAt: toIso(acknowledgedAt), acknowledgedBy };
}

export async function shownEpisodesBySeq(
  db: Queries,
  seqs: (number | null)[],
): Promise<Map<number | null, ShownEpisodeRow>> {
  if (seqs.length === 0) return new Map();
  return indexBy(
    await selectEpisodes(db)
      .where(db.engine.isAnyOf('episode.seq', distinct(seqs)))
      .execute(),
    ({ seq }) => seq,
  );
}

export async function requireEpisode(db: Queries, project: string, id: string): Promise<ShownEpisodeRow> {
  const row = await selectEpisodes(db)
    .where('episode.project', '=', project)
    .where('episode.id', '=', id)
    .executeTakeFirst();
  if (!row) throw notFound('episode', id);
  return row;
}

/** Newest first. */
export async function listEpisodes(
  db: Queries,
  project: string,
  filter: EpisodeQuery,
  incidentSeq?: number,
): Promise<Page<Episode>> {
  const { state, agentId } = filter;
  let select = selectEpisodes(db).where('episode.seq', '<', beforeSeq(filter));
  // An incident has one project, and naming that too would make the planner read all the project's episodes.
  select = incidentSeq
    ? select.where('outage.incidentSeq', '=', incidentSeq)
    : select.where('episode.project', '=', project);
  if (state) select = select.where('episode.endedAt', state === 'open' ? 'is' : 'is not', null);
  if (agentId) {
    const agent = await selectById(db, project, [agentId]).executeTakeFirst();
    select = select.where('episode.agentId', '=', agentId);
    if (agent) select = select.where('episode.agentKey', '=', agent.key);
  }
  return readPage(select.orderBy('episode.seq', 'desc'), filter, 'seq', toEpisode);
}
