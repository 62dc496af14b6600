import type { Insertable, RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../../db/database.js';
import type { DeliveryTable } from '../../delivery/tables.js';
import { groupBy } from '../../support/collections.js';
import type { SubscriptionRow } from '../subscriptions.js';

export interface RoutedDelivery {
  delivery: Insertable<DeliveryTable>;
  /** The subscription that it goes by, if there is one. */
  recipient: Partial<Pick<SubscriptionRow, 'selector' | 'remindMs'>>;
}

/** Counts the news into each channel's thread, and has the thread looked at. */
export async function countIntoThreads(
  tx: Transaction,
  routed: RoutedDelivery[],
  steady: number,
): Promise<void> {
  const inOrder = routed.toSorted((a, b) => (a.delivery.incidentSeq ?? 0) - (b.delivery.incidentSeq ?? 0));
  for (const news of groupBy(
    inOrder,
    ({ delivery }) => `${delivery.incidentSeq} ${delivery.channelId} ${delivery.severity}`,
  ).values()) {
    const { incidentSeq, channelId, severity } = news[0]?.delivery ?? {};
    if (!incidentSeq || !channelId || !severity) continue;
    const openings = news.filter(({ delivery }) => delivery.event === 'agent.offline');
    const { selector = '{}', remindMs = null } = openings[0]?.recipient ?? {};
    const [down, back] = [openings.length, news.length - openings.length];
    const remindAt = remindMs && steady + remindMs;
    await tx.query
      .insertInto('stillhere_threads')
      .values({
        incidentSeq,
        channelId,
        severity,
        selector,
        down,
        back,
        newsAt: steady,
        waitingSince: steady,
        dueAt: 0,
        remindMs,
        remindAt,
      })
      .onConflict((conflict) =>
        conflict.columns(['incidentSeq', 'channelId', 'severity']).doUpdateSet({
          down: sql`stillhere_threads.down + excluded.down`,
          back: sql`stillhere_threads.back + excluded.back`,
          newsAt: steady,
          waitingSince: sql`coalesce(stillhere_threads."waitingSince", excluded."waitingSince")`,
          dueAt: 0,
          remindMs: sql`coalesce(stillhere_threads."remindMs", excluded."remindMs")`,
          remindAt: sql`coalesce(stillhere_threads."remindAt", excluded."remindAt")`,
        }),
      )
      .execute();
  }
}

/** Counts each thread's deliveries again, after a restore has dropped some of them. */
export async function recountThreads({ query }: Transaction): Promise<void> {
  const count = (
    condition: string,
  ): RawBuilder<number> => sql`(select count(*) from stillhere_deliveries as delivery
    where delivery."incidentSeq" = stillhere_threads."incidentSeq"
      and delivery."channelId" = stillhere_threads."channelId" and delivery.severity = stillhere_threads.severity
      and ${sql.raw(condition)})`;
  await query
    .updateTable('stillhere_threads')
    .set({
      down: count("event = 'agent.offline'"),
      back: count("event = 'agent.online'"),
      // A thread is open if its channel was told of more openings than it has been sent ends for.
      messages: sql`case when ${count(`event = 'agent.offline' and "deliveredAt" is not null`)} > ${count(`event = 'agent.online' and "messageSeq" is not null`)} then 1 else 0 end`,
      dueAt: sql`case when ${count('"messageSeq" is null and "episodeSeq" is not null')} > 0 then 0 end`,
    })
    .execute();
  await query.deleteFrom('stillhere_threads').where('down', '=', 0).execute();
}
