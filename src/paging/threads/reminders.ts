import { sql } from 'kysely';
import type { Database, Queries, Transaction } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import { fromJson, toJson } from '../../db/json.js';
import { lockConsumer } from '../../db/outbox.js';
import { queueDeliveries } from '../../delivery/deliveries.js';
import { distinct, pluck, sumOf } from '../../support/collections.js';
import type { Moment } from '../../time/steady-time.js';
import { incidentBySeq } from '../incidents/incidents.js';
import { type PagingSettings, readSettingsOf } from '../settings.js';
import { reminderWords, withDoubt } from '../wording/messages.js';
import { NOBODY, SAMPLE_NAMES } from '../wording/phrases.js';
import type { ThreadRow } from './members.js';
import { isSilenced, selectMembers } from './members.js';
import { NO_OUTLOOK } from './outlook.js';
import { readStory } from './story.js';

const BATCH_SIZE = 100;

/** The channel has since been told of the outage at a higher severity, and is reminded in that thread. */
const isEscalated = isFound(sql`stillhere_thread_outages as later
  join stillhere_threads as "laterThread" on "laterThread".seq = later."threadSeq"
  join stillhere_threads as own on own.seq = member."threadSeq"
  where later."outageSeq" = member."outageSeq" and later.role = 'told' and "laterThread"."channelId" = own."channelId"
    and "laterThread"."remindAt" is not null and own.severity = 'warning' and "laterThread".severity in ('critical', 'error')`);

const isUnattended = sql<boolean>`outage.state || '' in ('held', 'firing') and not ${isSilenced}
  and (outage."acknowledgedAt" is null or member."isUnseen" = 1) and not ${isEscalated}`;

/**
 * How often the channel's subscriptions, as they stand now, ask to be reminded of the thread's outages. Silenced ones
 * do not count, and the review at the end of their silence starts their reminders again.
 */
async function intervalOf(
  tx: Transaction,
  thread: ThreadRow,
  settings: PagingSettings,
): Promise<number | null> {
  const members = selectMembers(tx, thread.seq).where(sql<boolean>`not ${isSilenced}`);
  const own = await members.select('outage.labels').distinct().execute();
  const heardAs = await members.select('member.heardAs').distinct().execute();

  const subscribers = distinct([...pluck(own, 'labels'), ...pluck(heardAs, 'heardAs')])
    .map((labels) => fromJson(labels))
    .filter((labels) => !settings.isSilenced(labels))
    .flatMap((labels) => settings.subscribersOf(labels))
    .filter(({ channelId }) => channelId === thread.channelId);
  const intervals = distinct(pluck(subscribers, 'remindMs'));
  return intervals.length > 0 ? Math.min(...intervals) : null;
}

async function remind(tx: Transaction, thread: ThreadRow, { now, steady }: Moment): Promise<void> {
  const { seq, incidentSeq, channelId, severity, firingCount } = thread;
  const incident = await incidentBySeq(tx, incidentSeq);
  const { id, project } = incident;
  const remindMs =
    firingCount > 0 ? await intervalOf(tx, thread, await readSettingsOf(tx, project, now)) : null;
  await tx.query
    .updateTable('stillhere_threads')
    .set({ remindAt: remindMs && steady + remindMs })
    .where('seq', '=', seq)
    .execute();
  if (remindMs === null) return;
  // No reminder is queued while an earlier delivery waits, or a receiver that was down would get a pile of them.
  const backlog = await tx.query
    .selectFrom('stillhere_deliveries')
    .select('seq')
    .where('incidentSeq', '=', incidentSeq)
    .where('channelId', '=', channelId)
    .where('severity', '=', severity)
    .where('deliveredAt', 'is', null)
    // An open thread's waiting news may be under a silence, which must not stop reminders of the rest.
    .where(sql<boolean>`("messageSeq" is not null or "threadSeq" is null or "episodeSeq" is null)`)
    .limit(1)
    .executeTakeFirst();
  const story =
    backlog || thread.state === 'new'
      ? undefined
      : await readStory(tx, thread, incident, NO_OUTLOOK, isUnattended);
  if (!story) return;
  const failed = await selectMembers(tx, seq)
    .select(['outage.seq', 'outage.name', 'outage.detail'])
    .where(sql<boolean>`${isUnattended} and outage.reason = 'failure'`)
    .orderBy('member.outageSeq')
    .limit(SAMPLE_NAMES)
    .execute();
  const { title, lines } = withDoubt(
    reminderWords({ ...story, failures: failed, releasedFrom: [], newlyDown: NOBODY }, now),
    story,
  );
  const down = sumOf(pluck(story.parts, 'down'), 'count');
  const notice = toJson({ title, text: lines.join('\n'), data: { incidentId: id, down } });
  await queueDeliveries(tx, [
    {
      project,
      channelId,
      event: 'agent.reminder',
      severity,
      incidentSeq,
      threadSeq: seq,
      notice,
      createdAt: now,
    },
  ]);
}

/** Queues one batch of the reminders that are due, and says how many threads it looked at. */
export async function queueReminders(db: Database, moment: Moment): Promise<number> {
  const readDue = ({ query }: Queries): Promise<ThreadRow[]> =>
    query
      .selectFrom('stillhere_threads')
      .selectAll()
      .where('remindAt', '<=', moment.steady)
      .limit(BATCH_SIZE)
      .execute();
  if ((await readDue(db)).length === 0) return 0;
  return db.write(async (tx) => {
    await lockConsumer(tx, 'subscriptions');
    const threads = await readDue(tx);
    for (const thread of threads) await remind(tx, thread, moment);
    return threads.length;
  });
}
