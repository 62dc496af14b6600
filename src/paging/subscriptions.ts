import type { Selectable } from 'kysely';
import { sql } from 'kysely';
import { z } from 'zod';
import { GraceSeconds } from '../agents/fields.js';
import { Labels, matchesSelector, ShownLabels } from '../agents/labels.js';
import type { AuditedTransaction, Queries } from '../db/database.js';
import { readNow } from '../db/database.js';
import { FieldTable, json, nullable, plain, seconds, text } from '../db/fields.js';
import { fromJson } from '../db/json.js';
import { Store } from '../db/store.js';
import { channelStore, typeOf } from '../delivery/channel-store.js';
import type { ChannelType } from '../delivery/channels/common/channel-type.js';
import { withdrawReminders } from '../delivery/deliveries.js';
import type { Severity } from '../delivery/tables.js';
import { SEVERITIES } from '../delivery/tables.js';
import { groupBy, pluck, zip } from '../support/collections.js';
import { Name, Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';
import type { SubscriptionTable } from './tables.js';

const Events = z
  .array(z.enum(['agent.offline', 'agent.online', 'server.gap', 'rule.tripped']))
  .min(1)
  .max(10)
  .refine(
    (events) => events.includes('agent.offline') || !events.includes('agent.online'),
    'agent.online needs agent.offline, because an end goes only to the channels that heard of the outage',
  );

export const SUBSCRIPTION_FIELDS = new FieldTable({
  channelId: { ...text('channelId'), schema: Name },
  events: {
    ...json('events', z.array(z.string())),
    schema: Events.default(['agent.offline', 'agent.online']),
  },
  selector: {
    ...json('selector', ShownLabels),
    schema: Labels.default({}).describe('Only agents that have all of these labels.'),
  },
  severity: { ...plain('severity', z.enum(SEVERITIES)), schema: z.enum(SEVERITIES).default('critical') },
  remindSeconds: {
    ...nullable(seconds('remindMs')),
    schema: GraceSeconds.min(60, 'must be at least 60')
      .nullish()
      .describe('Repeats an outage this often until it is acknowledged.'),
  },
});

export const NewSubscription = z.strictObject(SUBSCRIPTION_FIELDS.schemas);
export type NewSubscription = z.output<typeof NewSubscription>;

export const Subscription = z.object({ id: z.string(), ...SUBSCRIPTION_FIELDS.shown, createdAt: Timestamp });
export type Subscription = z.output<typeof Subscription>;

export type SubscriptionRow = Selectable<SubscriptionTable>;

export function toSubscription(row: SubscriptionRow): Subscription {
  return { id: row.id, ...SUBSCRIPTION_FIELDS.fromRow(row), createdAt: toIso(row.createdAt) };
}

export const subscriptionStore = new Store('stillhere_subscriptions', 'subscription', 'sub');

export async function createSubscriptions(
  tx: AuditedTransaction,
  subscriptions: NewSubscription[],
): Promise<Subscription[]> {
  await channelStore.lock(tx, pluck(subscriptions, 'channelId'));
  const createdAt = await readNow(tx);
  const rows = await subscriptionStore.insert(
    tx,
    subscriptions.map((each) => ({
      ...SUBSCRIPTION_FIELDS.toRow({ ...each, events: [...new Set(each.events)] }),
      createdAt,
    })),
  );
  for (const [{ id }, subscription] of zip(rows, subscriptions))
    tx.record('subscription.created', id, subscription);
  return rows.map(toSubscription);
}

export async function updateSubscriptions(
  tx: AuditedTransaction,
  subscriptions: (Pick<NewSubscription, 'severity' | 'remindSeconds'> & { id: string })[],
): Promise<void> {
  for (const [{ channelId }, { id, ...changes }] of await subscriptionStore.lockFor(tx, subscriptions)) {
    await subscriptionStore.update(tx, id, SUBSCRIPTION_FIELDS.toColumns(changes));
    tx.record('subscription.updated', id, { channelId, ...changes });
  }
}

export async function deleteSubscriptions(tx: AuditedTransaction, ids: string[]): Promise<void> {
  const deleted = await subscriptionStore.delete(tx, ids);
  for (const { id, channelId } of deleted) tx.record('subscription.deleted', id, { channelId });
  await withdrawReminders(tx, tx.engine.isAnyOf('channelId', pluck(deleted, 'channelId')));
}

/** For each channel, the most severe subscription that matches, with the most frequent reminders of any. */
export function subscribersOf<Row extends SubscriptionRow>(
  subscriptions: Row[],
  event: string,
  project: string | null,
  labels?: Labels,
): Row[] {
  const matching = subscriptions.filter(
    (subscription) =>
      (project === null || subscription.project === project) &&
      fromJson(subscription.events).includes(event) &&
      (!labels || matchesSelector(labels, fromJson(subscription.selector))),
  );
  return [...groupBy(matching, ({ channelId }) => channelId).values()].map((ofChannel) =>
    ofChannel.reduce((a, b) => ({
      ...(isMoreSevere(b.severity, a.severity) ? b : a),
      remindMs: (b.remindMs ?? Infinity) < (a.remindMs ?? Infinity) ? b.remindMs : a.remindMs,
    })),
  );
}

export function isMoreSevere(severity: Severity, than: Severity): boolean {
  return SEVERITIES.indexOf(severity) < SEVERITIES.indexOf(than);
}

export type Subscriber = SubscriptionRow & { audience: ChannelType['audience'] };

/** The subscriptions of these projects, or of all, oldest first. */
export async function readSubscribers(db: Queries, projects?: string[]): Promise<Subscriber[]> {
  const rows = await db.query
    .selectFrom('stillhere_subscriptions as subscription')
    .innerJoin('stillhere_channels as channel', 'channel.id', 'subscription.channelId')
    .selectAll('subscription')
    .select('channel.type')
    .where(projects ? db.engine.isAnyOf('subscription.project', projects) : sql<boolean>`true`)
    .orderBy('subscription.createdAt')

    .execute();
  return rows.map((row) => Object.assign(row, { audience: typeOf(row).audience }));
}

/** The severity of news that should wake nobody. */
export function mildly(severity: Severity): Severity {
  return isMoreSevere(severity, 'warning') ? 'warning' : severity;
}
