import type { Expression, RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import { withdrawDeliveries } from '../../delivery/deliveries.js';

/** For a query on deliveries under that name: an opening that has surely not arrived, of anything but a failure. */
function isUntold(table: string): RawBuilder<boolean> {
  const column = (name: string): RawBuilder<unknown> => sql.ref(`${table}.${name}`);
  return sql`(${column('event')} = 'agent.offline' and ${column('deliveredAt')} is null
    and not ${isFound(sql`stillhere_messages where seq = ${column('messageSeq')} and unanswered > 0`)}
    and not ${isFound(sql`agent_offline_alerts where seq = ${column('episodeSeq')} and reason = 'failure'`)})`;
}

/** After a restore, drops the openings that may be stale, and forgets that their channels were to be told. */
export async function forgetUntold(tx: Transaction): Promise<void> {
  const { query } = tx;
  const hasOpening = (condition: Expression<unknown>): RawBuilder<boolean> =>
    isFound(sql`stillhere_deliveries as opening
      where opening."episodeSeq" = stillhere_deliveries."episodeSeq" and opening."channelId" = stillhere_deliveries."channelId"
        and coalesce(opening."threadSeq", 0) = coalesce(stillhere_deliveries."threadSeq", 0)
        and opening.event = 'agent.offline' and ${condition}`);
  // An end goes with its only opening, so that nobody is told of an end with no outage before it.
  const untold = isUntold('opening');
  await withdrawDeliveries(
    tx,
    sql`event = 'agent.online' and ${hasOpening(untold)} and not ${hasOpening(sql`not ${untold}`)}`,
  );
  await withdrawDeliveries(tx, isUntold('stillhere_deliveries'));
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
