import type { SelectQueryBuilder } from 'kysely';
import type { Database, Queries, Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import type { Schema } from '../db/schema.js';
import { isOfThread, queueDeliveries } from '../delivery/deliveries.js';
import { type Moment, readMoment } from '../time/steady-time.js';
import { incidentBySeq } from './incidents/incidents.js';
import { subscribersOf } from './subscriptions.js';
import { isDownNow, sampleOf, selectOpenings, type ThreadRow } from './threads/facts.js';
import { reminder } from './wording.js';

const BATCH_SIZE = 100;

/** How often the channel's subscriptions, as they stand now, ask to be reminded of the thread's agents. */
async function intervalOf(tx: Transaction, thread: ThreadRow): Promise<number | null> {
  const subscriptions = await tx.query
    .selectFrom('stillhere_subscriptions')
    .selectAll()
    .where('channelId', '=', thread.channelId)
    .where('remindMs', 'is not', null)
    .execute();
  const labelSets = await selectOpenings(tx, thread).select('episode.labels').distinct().execute();
  const shortest = labelSets
    .flatMap(({ labels }) => subscribersOf(subscriptions, 'agent.offline', null, fromJson(labels)))
    .reduce((least, { remindMs }) => Math.min(least, remindMs ?? Infinity), Infinity);
  return shortest === Infinity ? null : shortest;
}

async function remind(tx: Transaction, thread: ThreadRow, { now, steady }: Moment): Promise<void> {
  const { incidentSeq, channelId, severity } = thread;
  const remindMs = await intervalOf(tx, thread);
  const unattended = await sampleOf(
    selectOpenings(tx, thread).where(isDownNow).where('episode.acknowledgedAt', 'is', null),
  );
  await tx.query
    .updateTable('stillhere_threads')
    .set({ remindMs, remindAt: thread.down > thread.back && remindMs !== null ? steady + remindMs : null })
    .where(isOfThread(thread))
    .execute();
  // No reminder is queued while an earlier delivery waits, or a receiver that was down would get a pile of them.
  const backlog = await tx.query
    .selectFrom('stillhere_deliveries')
    .select('seq')
    .where(isOfThread(thread))
    .where('deliveredAt', 'is', null)
    .limit(1)
    .executeTakeFirst();
  if (remindMs === null || unattended.count === 0 || backlog) return;
  const { id, project, reason, silentFrom } = await incidentBySeq(tx, incidentSeq);
  const { title, lines } = reminder(unattended, reason, silentFrom, now);
  const notice = toJson({ title, text: lines.join('\n'), data: { incidentId: id, down: unattended.count } });
  await queueDeliveries(tx, [
    { project, channelId, event: 'agent.reminder', severity, incidentSeq, notice, createdAt: now },
  ]);
}

function selectDue(
  db: Queries,
  { steady }: Moment,
): SelectQueryBuilder<Schema, 'stillhere_threads', ThreadRow> {
  return db.query
    .selectFrom('stillhere_threads')
    .selectAll()
    .where('remindAt', '<=', steady)
    .limit(BATCH_SIZE);
}

/** Queues one batch of the reminders that are due, and says how many threads it looked at. */
export async function queueReminders(db: Database): Promise<number> {
  const moment = await readMoment(db);
  if (!(await selectDue(db, moment).executeTakeFirst())) return 0;
  return db.write(async (tx) => {
    const threads = await selectDue(tx, moment).modifyEnd(tx.engine.lockFreeRows).execute();
    for (const thread of threads) await remind(tx, thread, moment);
    return threads.length;
  });
}
