import { sql } from 'kysely';
import { MAX_THRESHOLD_SECONDS } from '../../agents/fields.js';
import type { Database } from '../../db/database.js';
import { DAY, HOUR, SECOND } from '../../support/time.js';

export const PRUNE_BATCH_SIZE = 500;

/** No deadline reaches further back than the longest timeout plus the longest grace. */
const GAP_RETENTION_MS = 2 * MAX_THRESHOLD_SECONDS * SECOND + 200 * DAY;

/** Removes one batch of ended episodes with nothing left to deliver, and says whether more may be left. */
export async function pruneEpisodes(db: Database, cutoff: number): Promise<boolean> {
  const { numDeletedRows } = await db.write((tx) => {
    const finished = tx.query
      .selectFrom('agent_offline_alerts as episode')
      .select('seq')
      .where('endedAt', '<', cutoff)
      .where('settleAt', 'is', null)
      // The first episode of a flapping agent holds the deliveries that its last one will answer.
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

/** Removes gaps that no silence can contain, silences that ended before the cutoff, and replicas that died long ago. */
export async function pruneWatch(db: Database, now: number, cutoff: number): Promise<void> {
  await db.write(async (tx) => {
    await tx.query
      .deleteFrom('stillhere_gaps')
      .where('endedAt', '<', now - GAP_RETENTION_MS)
      .execute();
    await tx.query
      .deleteFrom('stillhere_silences')
      .where('endsAt', '<', Math.min(cutoff, now - DAY))
      .execute();
    await tx.query
      .deleteFrom('stillhere_replicas')
      .where('seenAt', '<', now - 2 * HOUR)
      .execute();
  });
}
