import type { RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';
import { withdrawDeliveries } from '../../delivery/deliveries.js';

/** After a restore, drops the openings that have not been delivered, and forgets that their channels were to be told. */
export async function forgetUntold(tx: Transaction): Promise<void> {
  const { query } = tx;
  const unsent = query
    .selectFrom('stillhere_deliveries')
    .select(['episodeSeq', 'channelId', 'severity'])
    .where('event', '=', 'agent.offline')
    .where('deliveredAt', 'is', null);
  // An opening's end is dropped with it, so that nobody is told of an end with no outage before it.
  await withdrawDeliveries(tx, sql`("episodeSeq", "channelId", severity) in ${unsent}`);
  const isQueued = sql`exists (select 1 from stillhere_deliveries as delivery
    join stillhere_threads as thread on thread.seq = stillhere_thread_outages."threadSeq"
    where delivery."episodeSeq" = stillhere_thread_outages."outageSeq" and delivery."channelId" = thread."channelId"
      and delivery.severity = thread.severity and delivery.event = 'agent.offline')`;
  await query
    .deleteFrom('stillhere_thread_outages')
    .where(sql<boolean>`role = 'told' and not ${isQueued}`)
    .execute();
  const has = (condition: string): RawBuilder<boolean> =>
    sql`exists (select 1 from stillhere_deliveries where "incidentSeq" = stillhere_threads."incidentSeq"
      and "threadSeq" = stillhere_threads.seq and ${sql.raw(condition)})`;
  const isForPeople = sql`"sentAt" is not null`;
  await query
    .updateTable('stillhere_threads')
    .set({
      firingCount: sql`(select count(*) from stillhere_thread_outages join stillhere_outages as outage on outage.seq = "outageSeq"
        where "threadSeq" = stillhere_threads.seq and role = 'told' and outage.state <> 'resolved')`,
      // A thread whose first message was dropped starts again, and one whose last was dropped is open again.
      state: sql`case when not ${isForPeople} then state when not ${has(`"messageSeq" is not null`)} then 'new'
        when ${has(`"messageSeq" is null`)} then 'open' else state end`,
      dueAt: sql`case when ${has(`"messageSeq" is null and "episodeSeq" is not null`)} then 0 end`,
    })
    .execute();
}
