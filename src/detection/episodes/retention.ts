import { sql } from 'kysely';
import type { Database } from '../../db/database.js';
import { PRUNE_BATCH_SIZE } from '../../db/database.js';

/** Removes one batch of ended episodes with nothing left to deliver, and says whether more may be left. */
export async function pruneEpisodes(db: Database, cutoff: number): Promise<boolean> {
  const { numDeletedRows } = await db.write((tx) => {
    const finished = tx.query
      .selectFrom('agent_offline_alerts as episode')
      .select('seq')
      .where('endedAt', '<', cutoff)
      .where('settleAt', 'is', null)
      // A flapping agent's first episode must stay, because the end of its last one goes where that opening went.
      .where(sql<boolean>`not exists (select 1 from agent_offline_alerts where continues = episode.seq)`)
      .where((eb) =>
        eb.and([
          eb.not(
            eb.exists(
              eb.selectFrom('stillhere_outbox').select('event').whereRef('episodeSeq', '=', 'episode.seq'),
            ),
          ),
          eb.not(
            eb.exists(
              eb
                .selectFrom('stillhere_deliveries')
                .select('event')
                .whereRef('episodeSeq', '=', 'episode.seq')
                .where('deliveredAt', 'is', null),
            ),
          ),
        ]),
      )
      .limit(PRUNE_BATCH_SIZE)
      .modifyEnd(tx.engine.lockFreeRows);
    return tx.query
      .deleteFrom('agent_offline_alerts')
      .where(tx.engine.isAmong('seq', finished))
      .executeTakeFirstOrThrow();
  });
  return Number(numDeletedRows) === PRUNE_BATCH_SIZE;
}
