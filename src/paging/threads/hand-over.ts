import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import { deliverAgain, stopRepeats, withdrawMessages, withdrawReminders } from '../../delivery/deliveries.js';
import { pluck } from '../../support/collections.js';
import { readMoment } from '../../time/steady-time.js';
import { isTold, selectMembers } from './members.js';

/** Has the threads start again under new keys, with what is still down and the news that has not been delivered. */
async function restartThreads(tx: Transaction, threadSeqs: number[]): Promise<void> {
  const { query, engine } = tx;
  const ofThreads = engine.isAnyOf('threadSeq', threadSeqs);
  await withdrawMessages(tx, ofThreads);
  await withdrawReminders(tx, ofThreads);
  await stopRepeats(tx, ofThreads);
  const isFiring = isFound(
    sql`stillhere_outages where seq = stillhere_deliveries."episodeSeq" and state = 'firing'`,
  );
  await deliverAgain(tx, sql`${ofThreads} and event = 'agent.offline' and ${isFiring}`);
  const { steady } = await readMoment(tx);
  await query
    .updateTable('stillhere_threads')
    .set({
      key: sql`key || '_new'`,
      state: 'new',
      messages: 0,
      subject: null,
      lastWords: null,
      dueAt: steady,
    })
    .where(engine.isAnyOf('seq', threadSeqs))
    .execute();
}

/**
 * Takes out of the thread what is back and not yet stable, unless news of it is still owed. A relapse then pages anew.
 * It gives how many outages are left open.
 */
async function forgetSettling(tx: Transaction, threadSeq: number): Promise<number> {
  const { query, engine } = tx;
  const settling = selectMembers(tx, threadSeq)
    .select('outage.seq')
    .where(isTold)
    .where('outage.state', '=', 'settling')
    .where(
      sql<boolean>`not ${isFound(sql`stillhere_outage_episodes as link
      join stillhere_deliveries as news on news."episodeSeq" = link."episodeSeq"
      where link."outageSeq" = outage.seq and news."threadSeq" + 0 = ${threadSeq} and news."deliveredAt" + 0 is null`)}`,
    );
  const seqs = pluck(await settling.execute(), 'seq');
  await query
    .deleteFrom('stillhere_thread_outages')
    .where('threadSeq', '=', threadSeq)
    .where(engine.isAnyOf('outageSeq', seqs))
    .execute();
  const { firingCount } = await query
    .updateTable('stillhere_threads')
    .set((eb) => ({ firingCount: eb('firingCount', '-', seqs.length) }))
    .where('seq', '=', threadSeq)
    .returning('firingCount')
    .executeTakeFirstOrThrow();
  return firingCount;
}

/** Readies threads that were closed at a channel's old address for its new one, which is paged only for what is down. */
export async function handOver(tx: Transaction, threadSeqs: number[]): Promise<void> {
  const firing: number[] = [];
  for (const seq of threadSeqs) if ((await forgetSettling(tx, seq)) > 0) firing.push(seq);
  // The ends of the others are still sent. Trouble that joined one later would reach the new address as a mere update.
  await tx.query
    .updateTable('stillhere_threads')
    .set({ state: 'closed' })
    .where(tx.engine.isAnyOf('seq', threadSeqs))
    .execute();
  await restartThreads(tx, firing);
}
