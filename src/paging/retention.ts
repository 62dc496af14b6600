import { sql } from 'kysely';
import type { Database } from '../db/database.js';
import { PRUNE_BATCH_SIZE } from '../detection/episodes/retention.js';

/** Removes one batch of what the pruning of episodes leaves behind, and says whether more may be left. */
export function pruneNotifications(db: Database, cutoff: number): Promise<boolean> {
  return db.write(async ({ query, engine }) => {
    await query
      .deleteFrom('stillhere_deliveries')
      .where('episodeSeq', 'is', null)
      .where('deliveredAt', '<', cutoff)
      .execute();
    await query
      .deleteFrom('stillhere_bell')
      .where('notice', 'is not', null)
      .where('createdAt', '<', cutoff)
      .execute();
    const messages = query
      .selectFrom('stillhere_messages as message')
      .select('seq')
      .where('deliveredAt', '<', cutoff)
      .where('repeatAt', 'is', null)
      .where(sql<boolean>`not exists (select 1 from stillhere_deliveries where "messageSeq" = message.seq)`)
      .limit(PRUNE_BATCH_SIZE);
    const incidents = query
      .selectFrom('stillhere_incidents as incident')
      .select('seq')
      .where('endedAt', '<', cutoff)
      .where(sql<boolean>`not exists (select 1 from agent_offline_alerts where "incidentSeq" = incident.seq)`)
      .limit(PRUNE_BATCH_SIZE);
    const results = [
      await query
        .deleteFrom('stillhere_messages')
        .where(engine.isAmong('seq', messages))
        .executeTakeFirstOrThrow(),
      await query
        .deleteFrom('stillhere_incidents')
        .where(engine.isAmong('seq', incidents))
        .executeTakeFirstOrThrow(),
    ];
    return results.some(({ numDeletedRows }) => Number(numDeletedRows) === PRUNE_BATCH_SIZE);
  });
}
