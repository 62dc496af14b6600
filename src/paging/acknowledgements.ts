import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { AuditedTransaction } from '../db/database.js';
import { readNow } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { interrupt } from '../db/outbox.js';
import { withdrawReminders } from '../delivery/deliveries.js';
import { incidentStore } from './incidents/incidents.js';
import { requireEpisode } from './outages/episodes.js';

/** The first to say so stays on record. */
async function acknowledgeOutages(
  tx: AuditedTransaction,
  wanted: Expression<SqlBool>,
  acknowledgedAt: number,
): Promise<void> {
  await tx.query
    .updateTable('stillhere_outages')
    .set({ acknowledgedAt, acknowledgedBy: tx.actor })
    .where(wanted)
    .where('acknowledgedAt', 'is', null)
    .execute();
  await tx.query
    .updateTable('stillhere_thread_outages')
    .set({ isUnseen: 0 })
    .where('outageSeq', 'in', tx.query.selectFrom('stillhere_outages').select('seq').where(wanted))
    .where('isUnseen', '=', 1)
    .execute();
}

/** Marks the incident as acknowledged, if all that fires in it is. */
async function markIfAttended(
  tx: AuditedTransaction,
  incidentSeq: number,
  acknowledgedAt: number,
): Promise<void> {
  const unattended = sql<boolean>`exists (select 1 from stillhere_outages
    where "incidentSeq" = ${incidentSeq} and state in ('firing', 'settling') and ("acknowledgedAt" is null
      or exists (select 1 from stillhere_thread_outages where "outageSeq" = seq and "isUnseen" = 1)))`;
  const attended = await tx.query
    .updateTable('stillhere_incidents')
    .set({ acknowledgedAt, acknowledgedBy: tx.actor })
    .where('seq', '=', incidentSeq)
    .where('acknowledgedAt', 'is', null)
    .where((eb) => eb.not(unattended))
    .returning('seq')
    .executeTakeFirst();
  if (attended) await withdrawReminders(tx, sql`"incidentSeq" = ${incidentSeq}`);
}

/** Says that someone is on the episode's outage, which stops its reminders. */
export async function acknowledgeEpisode(tx: AuditedTransaction, id: string): Promise<void> {
  await interrupt(tx, 'subscriptions');
  const { outageSeq, incidentSeq } = await requireEpisode(tx, tx.project, id);
  const now = await readNow(tx);
  await acknowledgeOutages(tx, sql`seq = ${outageSeq}`, now);
  if (incidentSeq !== null) await markIfAttended(tx, incidentSeq, now);
  tx.record('episode.acknowledged', id);
}

/** The same for all of an incident's outages, and for those that its messages have counted and that are confirmed later. */
export async function acknowledgeIncident(tx: AuditedTransaction, id: string): Promise<void> {
  await interrupt(tx, 'subscriptions');
  const { seq, silentFrom, silentTo, cause, openedAt } = await incidentStore.require(tx, tx.project, id);
  const now = await readNow(tx);
  await acknowledgeOutages(tx, sql`"incidentSeq" = ${seq}`, now);
  await markIfAttended(tx, seq, now);
  const { countedAt } = await tx.query
    .selectFrom('stillhere_threads')
    .select(sql<number>`coalesce(max("countedAt"), ${openedAt})`.as('countedAt'))
    .where('incidentSeq', '=', seq)
    .executeTakeFirstOrThrow();
  const cover = toJson({
    at: now,
    by: tx.actor,
    from: silentFrom,
    to: silentTo,
    cause: fromJson(cause),
    countedAt,
  });
  await tx.query.updateTable('stillhere_incidents').set({ cover }).where('seq', '=', seq).execute();
  tx.record('incident.acknowledged', id);
}
