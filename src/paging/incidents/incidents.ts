import { type Selectable, sql } from 'kysely';
import { z } from 'zod';
import type { Labels } from '../../agents/labels.js';
import type { AuditedTransaction, Queries } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { beforeSeq, type Page, type PageQuery, readPage } from '../../db/page.js';
import { Store } from '../../db/store.js';
import { withdrawDeliveries } from '../../delivery/deliveries.js';
import { Episode, type EpisodeRow, lockEpisodes } from '../../detection/episodes/episodes.js';
import { annotateEpisodes } from '../../detection/episodes/store.js';
import { Timestamp } from '../../support/fields.js';
import { toIso } from '../../support/time.js';
import type { IncidentTable } from '../tables.js';
import { incidentTitle } from '../wording.js';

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
  episodeCount: z.number(),
  openCount: z.number(),
  labels: z.record(z.string(), z.string()).describe('What all its agents have in common.'),
  silentSince: Timestamp,
});
export type Incident = z.output<typeof Incident>;

const MAX_TITLE_LABELS = 3;

/** The labels that best describe it, in a title. */
export function tellingLabels({ cause, labels }: IncidentRow): Labels {
  const shown = cause === '{}' ? labels : cause;
  return Object.fromEntries(Object.entries(fromJson(shown)).slice(0, MAX_TITLE_LABELS));
}

export function toIncident(row: IncidentRow): Incident {
  return {
    id: row.id,
    title: incidentTitle(
      row.firstName,
      row.episodeCount,
      tellingLabels(row),
      row.endedAt === null ? row.reason : 'back',
    ),
    firstEpisodeId: row.firstEpisodeId,
    episodeCount: row.episodeCount,
    openCount: row.openCount,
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

/** Says that someone is on it, which stops reminders. The first to say so stays on record. */
export async function acknowledge(tx: AuditedTransaction, target: IncidentRow | EpisodeRow): Promise<void> {
  const isEpisode = 'agentKey' in target;
  const incidentSeq = isEpisode ? target.incidentSeq : target.seq;
  const acknowledgement = { acknowledgedAt: tx.engine.now(), acknowledgedBy: tx.actor };
  const wanted = sql<boolean>`${sql.ref(isEpisode ? 'seq' : 'incidentSeq')} = ${target.seq} and "acknowledgedAt" is null`;
  await annotateEpisodes(tx, tx.engine.isAmong('seq', lockEpisodes(tx, wanted)), acknowledgement);
  tx.record(isEpisode ? 'episode.acknowledged' : 'incident.acknowledged', target.id);
  const unattended = tx.query
    .selectFrom('agent_offline_alerts')
    .select('seq')
    .where('incidentSeq', '=', incidentSeq)
    .where('endedAt', 'is', null)
    .where('acknowledgedAt', 'is', null);
  const attended = await tx.query
    .updateTable('stillhere_incidents')
    .set(acknowledgement)
    .where('seq', '=', incidentSeq)
    .where('acknowledgedAt', 'is', null)
    .where((eb) => eb.not(eb.exists(unattended)))
    .returning('seq')
    .executeTakeFirst();
  if (!attended) return;
  await withdrawDeliveries(
    tx,
    sql`"incidentSeq" = ${incidentSeq} and event = 'agent.reminder' and "messageSeq" is null`,
  );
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
