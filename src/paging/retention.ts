import { sql } from 'kysely';
import type { Database } from '../db/database.js';
import { PRUNE_BATCH_SIZE } from '../db/database.js';
import { deleteEpisodes } from '../detection/episodes/store.js';
import { pluck } from '../support/collections.js';
import { SILENCE_MEMORY_MS } from './settings.js';

/** Removes one batch of resolved outages with nothing left to deliver, and their episodes. Says whether more may be left. */
export function pruneOutages(db: Database, cutoff: number): Promise<boolean> {
  const isBusy = sql<boolean>`exists (select 1 from stillhere_outage_episodes as link where link."outageSeq" = outage.seq and (
    exists (select 1 from stillhere_outbox where "episodeSeq" = link."episodeSeq")
    or exists (select 1 from stillhere_deliveries where "episodeSeq" = link."episodeSeq" and "deliveredAt" + 0 is null)))`;
  // A thread that is not closed still counts its outages that are over.
  const isInOpenIncident = sql<boolean>`exists (select 1 from stillhere_incidents where seq = outage."incidentSeq" and "endedAt" is null)`;
  return db.write(async (tx) => {
    const finished = await tx.query
      .selectFrom('stillhere_outages as outage')
      .select('seq')
      .where(
        sql<boolean>`state = 'resolved' and "endedAt" < ${cutoff} and not ${isBusy} and not ${isInOpenIncident}`,
      )
      .limit(PRUNE_BATCH_SIZE)
      .modifyEnd(tx.engine.lockFreeRows)
      .execute();
    const seqs = pluck(finished, 'seq');
    await deleteEpisodes(
      tx,
      tx.query
        .selectFrom('stillhere_outage_episodes')
        .select('episodeSeq')
        .where(tx.engine.isAnyOf('outageSeq', seqs)),
    );
    await tx.query.deleteFrom('stillhere_outages').where(tx.engine.isAnyOf('seq', seqs)).execute();
    return seqs.length === PRUNE_BATCH_SIZE;
  });
}

/** Removes one batch of old incidents, bell items and silences, and says whether more may be left. */
export function prunePaging(db: Database, now: number, cutoff: number): Promise<boolean> {
  return db.write(async ({ query, engine }) => {
    await query
      .deleteFrom('stillhere_bell')
      .where('notice', 'is not', null)
      .where('createdAt', '<', cutoff)
      .execute();
    await query
      .deleteFrom('stillhere_silences')
      .where('endsAt', '<', Math.min(cutoff, now - SILENCE_MEMORY_MS))
      .execute();
    const incidents = query
      .selectFrom('stillhere_incidents as incident')
      .select('seq')
      .where('endedAt', '<', cutoff)
      .where(sql<boolean>`not exists (select 1 from stillhere_outages where "incidentSeq" = incident.seq)`)
      .limit(PRUNE_BATCH_SIZE);
    const { numDeletedRows } = await query
      .deleteFrom('stillhere_incidents')
      .where(engine.isAmong('seq', incidents))
      .executeTakeFirstOrThrow();
    return Number(numDeletedRows) === PRUNE_BATCH_SIZE;
  });
}
