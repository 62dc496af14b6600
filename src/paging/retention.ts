import { sql } from 'kysely';
import type { Database } from '../db/database.js';
import { PRUNE_BATCH_SIZE } from '../db/database.js';
import { SILENCE_MEMORY_MS } from './holds/holds.js';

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
      .where(sql<boolean>`not exists (select 1 from agent_offline_alerts where "incidentSeq" = incident.seq)`)
      .limit(PRUNE_BATCH_SIZE);
    const { numDeletedRows } = await query
      .deleteFrom('stillhere_incidents')
      .where(engine.isAmong('seq', incidents))
      .executeTakeFirstOrThrow();
    return Number(numDeletedRows) === PRUNE_BATCH_SIZE;
  });
}
