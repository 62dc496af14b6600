import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { Labels } from '../../agents/labels.js';
import { matchesSelector } from '../../agents/labels.js';
import type { Queries } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { beforeSeq, type Page, type PageQuery, readPage } from '../../db/page.js';
import { Store } from '../../db/store.js';
import { Timestamp } from '../../support/fields.js';
import { toIso } from '../../support/time.js';
import { Episode } from '../outages/episodes.js';
import type { IncidentTable, Tally } from '../tables.js';
import type { Summary } from '../wording/titles.js';
import { troubleTitle } from '../wording/titles.js';
import type { Cluster } from './clusters.js';
import { beatIntervalOf, JOIN_WINDOW_MS } from './clusters.js';

export type IncidentRow = Selectable<IncidentTable>;

export const Incident = Episode.pick({
  id: true,
  openedAt: true,
  endedAt: true,
  acknowledgedAt: true,
  acknowledgedBy: true,
}).extend({
  title: z.string(),
  firstEpisodeId: z.string(),
  episodeCount: z
    .number()
    .describe('Its agents, jobs and pools, including those that a parent or a pool holds.'),
  openCount: z.number().describe('Of those, the ones that are not back; 0 once it has ended.'),
  labels: z.record(z.string(), z.string()).describe('What all its agents have in common.'),
  silentSince: Timestamp,
});
export type Incident = z.output<typeof Incident>;

const MAX_TITLE_LABELS = 3;

export function forTitle(labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).slice(0, MAX_TITLE_LABELS));
}

/** What is known of it without reading its outages. */
export function summaryOf({ firstName, reason, tally, cause, labels }: IncidentRow): Summary & Tally {
  const shared = fromJson(labels);
  const telling = cause !== '{}' && matchesSelector(shared, fromJson(cause)) ? fromJson(cause) : shared;
  return { lead: { name: firstName, reason }, ...fromJson(tally), labels: forTitle(telling) };
}

export function clusterOf({ silentFrom, silentTo, size }: IncidentRow): Cluster {
  return { from: silentFrom, to: silentTo, size };
}

/** Whether silent agents can still join it. */
export function isGathering({ gathers, endedAt, joinedAt, timeoutMs }: IncidentRow, steady: number): boolean {
  return gathers === 1 && endedAt === null && steady <= joinedAt + JOIN_WINDOW_MS + beatIntervalOf(timeoutMs);
}

/** False if it is certain, with no look at the fleet, that no agent in its grace is silent with it. */
export function mayAwaitMore(incident: IncidentRow, steady: number): boolean {
  return incident.size > 1 && isGathering(incident, steady);
}

export function toIncident(row: IncidentRow): Incident {
  return {
    id: row.id,
    title: troubleTitle(summaryOf(row)),
    firstEpisodeId: row.firstEpisodeId,
    episodeCount: row.episodeCount,
    openCount: row.endedAt === null ? row.openCount : 0,
    labels: fromJson(row.labels),
    silentSince: toIso(row.silentFrom),
    openedAt: toIso(row.openedAt),
    endedAt: toIso(row.endedAt),
    acknowledgedAt: toIso(row.acknowledgedAt),
    acknowledgedBy: row.acknowledgedBy,
  };
}

export function incidentBySeq(db: Queries, seq: number): Promise<IncidentRow> {
  return db.query
    .selectFrom('stillhere_incidents')
    .selectAll()
    .where('seq', '=', seq)
    .executeTakeFirstOrThrow();
}

export const incidentStore = new Store('stillhere_incidents', 'incident', 'inc');

/** Newest first. */
export function listIncidents(
  db: Queries,
  project: string,
  filter: PageQuery & { state?: 'open' | 'ended' },
): Promise<Page<Incident>> {
  let select = db.query
    .selectFrom('stillhere_incidents')
    .selectAll()
    .where('project', '=', project)
    .where('seq', '<', beforeSeq(filter));
  if (filter.state) select = select.where('endedAt', filter.state === 'open' ? 'is' : 'is not', null);
  return readPage(select.orderBy('seq', 'desc'), filter, 'seq', toIncident);
}

export function countOpenIncidents(
  db: Queries,
  project: string,
): Promise<{ openIncidents: number; unacknowledgedIncidents: number }> {
  return db.query
    .selectFrom('stillhere_incidents')
    .select((eb) => [
      eb.fn.countAll<number>().as('openIncidents'),
      eb.fn.countAll<number>().filterWhere('acknowledgedAt', 'is', null).as('unacknowledgedIncidents'),
    ])
    .where('project', '=', project)
    .where('endedAt', 'is', null)
    .executeTakeFirstOrThrow();
}
