import { sql } from 'kysely';
import { projectIds } from '../agents/projects.js';
import type { Queries, Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import type { OutboxEntry } from '../db/outbox.js';
import type { Notice } from '../db/schema.js';
import { isListed } from '../delivery/channel-health.js';
import { typeOf } from '../delivery/channel-store.js';
import { queueDeliveries } from '../delivery/deliveries.js';
import type { Thread } from '../delivery/messages/message.js';
import { distinct, indexBy, pluck } from '../support/collections.js';
import { newId } from '../support/ids.js';
import { toIso } from '../support/time.js';
import { ringBell } from './bell.js';
import type { Subscriber, SubscriptionRow } from './subscriptions.js';
import { readSubscribers, subscribersOf } from './subscriptions.js';

type Recipient = Pick<SubscriptionRow, 'project' | 'channelId'>;

/** Whether one agent could match both. */
function mayOverlap(a: Subscriber, b: Subscriber): boolean {
  const other = fromJson(b.selector);
  return Object.entries(fromJson(a.selector)).every(([name, value]) => (other[name] ?? value) === value);
}

/**
 * Trouble with a project's own set-up goes to its working channels, with no need to subscribe. A pager gets it only
 * if it shares agents with the channel that is failing, or if no other channel can be told.
 */
async function workingChannels(
  tx: Transaction,
  { project }: OutboxEntry,
  { data }: Notice,
  subscribers: Subscriber[],
): Promise<Recipient[]> {
  const failingId = String(data.channelId);
  const channels = await tx.query
    .selectFrom('stillhere_channels')
    .select(['project', 'id as channelId', 'type'])
    .where('project', '=', project)
    .where('id', '!=', failingId)
    .where(isListed)
    .where('brokenAt', 'is', null)
    .orderBy('name')
    .execute();
  const subscriptionsOf = (id: string): Subscriber[] =>
    subscribers.filter(({ channelId }) => channelId === id);
  const concerned = channels.filter(
    (channel) =>
      !typeOf(channel).holdsIncidents ||
      subscriptionsOf(channel.channelId).some((own) =>
        subscriptionsOf(failingId).some((failing) => mayOverlap(own, failing)),
      ),
  );
  return concerned.length > 0 ? concerned : channels;
}

async function recipientsOf(tx: Transaction, entry: OutboxEntry, notice: Notice): Promise<Recipient[]> {
  const { event, project } = entry;
  const subscribers = await readSubscribers(tx);
  if (event === 'channel.broken' || event === 'enrolment_key.full')
    return workingChannels(tx, entry, notice, subscribers);
  // Whoever counts on pages must know when there may be none.
  const events = event === 'server.blind' ? ['agent.offline', 'server.gap'] : [event];
  const matching = events.flatMap((each) => subscribersOf(subscribers, each, project));
  return [...indexBy(matching, ({ channelId }) => channelId).values()];
}

interface Telling {
  recipients: Recipient[];
  thread?: Thread;
}

async function open(
  tx: Transaction,
  entry: OutboxEntry,
  notice: Notice,
  topic: string,
): Promise<Telling | undefined> {
  const recipients = await recipientsOf(tx, entry, notice);
  const thread: Thread = {
    key: newId('notice'),
    position: 'first',
    subject: notice.title,
    noticeEvent: entry.event,
    startedAt: toIso(entry.createdAt),
    labels: {},
  };
  const inserted = await tx.query
    .insertInto('stillhere_notices')
    .values({ topic, thread: toJson(thread), channelIds: toJson(pluck(recipients, 'channelId')) })
    .onConflict((conflict) => conflict.doNothing())
    .returning('topic')
    .executeTakeFirst();
  return inserted && { recipients, thread };
}

/** An end goes to exactly the channels that its opening was queued for. */
async function end(tx: Transaction, topic: string): Promise<Telling | undefined> {
  const row = await tx.query
    .deleteFrom('stillhere_notices')
    .where('topic', '=', topic)
    .returningAll()
    .executeTakeFirst();
  if (!row) return undefined;
  const recipients = await tx.query
    .selectFrom('stillhere_channels')
    .select(['project', 'id as channelId'])
    .where(tx.engine.isAnyOf('id', fromJson(row.channelIds)))
    .execute();
  return { recipients, thread: { ...fromJson(row.thread), position: 'last' } };
}

async function tellingOf(tx: Transaction, entry: OutboxEntry, notice: Notice): Promise<Telling | undefined> {
  const { standing } = notice;
  if (!standing) return { recipients: await recipientsOf(tx, entry, notice) };
  return standing.isOver ? end(tx, standing.topic) : open(tx, entry, notice, standing.topic);
}

/** Sends events that are not about an episode to the bell and to the channels that they concern. */
export async function routeNotices(tx: Transaction, entries: OutboxEntry[]): Promise<void> {
  for (const entry of entries) {
    if (entry.notice === null) continue;
    const { event, createdAt } = entry;
    const notice = fromJson(entry.notice);
    const telling = await tellingOf(tx, entry, notice);
    if (!telling) continue;
    const projects = entry.project === null ? await projectIds(tx) : [entry.project];
    await ringBell(
      tx,
      projects.map((project) => ({ project, event, notice: entry.notice, createdAt })),
    );
    await queueDeliveries(
      tx,
      telling.recipients.map(({ project, channelId }) => ({
        project,
        channelId,
        event,
        severity: 'warning',
        notice: toJson({ ...notice, thread: telling.thread }),
        topic: notice.standing?.topic,
        createdAt,
      })),
    );
  }
}

/** The threads of the notices that the channel has been told of, or is about to be, and whose ends it has not had. */
export async function noticesOpenAt(db: Queries, channelId: string): Promise<Thread[]> {
  const standing = await db.query.selectFrom('stillhere_notices').selectAll().execute();
  const unsent = await db.query
    .selectFrom('stillhere_deliveries')
    .select('notice')
    .where('channelId', '=', channelId)
    .where(sql<boolean>`"deliveredAt" is null and "episodeSeq" is null and topic is not null`)
    .execute();
  const threads = [
    ...standing
      .filter(({ channelIds }) => fromJson(channelIds).includes(channelId))
      .map(({ thread }) => fromJson(thread)),
    ...distinct(unsent.map(({ notice }) => notice && fromJson(notice).thread)),
  ];
  return [...indexBy(threads, ({ key }) => key).values()];
}
