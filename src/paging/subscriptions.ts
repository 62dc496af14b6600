import type { Selectable } from 'kysely';
import { z } from 'zod';
import { GraceSeconds } from '../agents/fields.js';
import { Labels } from '../agents/labels.js';
import type { Queries, Transaction } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { lockChannel } from '../delivery/channel-store.js';
import { SEVERITIES } from '../delivery/tables.js';
import { notFound } from '../support/errors.js';
import { Name, Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso, toMs, toSeconds } from '../support/time.js';
import type { SubscriptionTable } from './tables.js';

export const NewSubscription = z.strictObject({
  channelId: Name,
  events: z
    .array(z.enum(['agent.offline', 'agent.online', 'server.gap', 'rule.tripped']))
    .min(1)
    .max(10)
    .refine(
      (events) => events.includes('agent.offline') || !events.includes('agent.online'),
      'agent.online needs agent.offline, because an end goes only to the channels that heard of the outage',
    )
    .default(['agent.offline', 'agent.online']),
  selector: Labels.default({}).describe('Only agents that have all of these labels.'),
  severity: z.enum(SEVERITIES).default('critical'),
  remindSeconds: GraceSeconds.min(60, 'must be at least 60')
    .nullish()
    .describe('Repeats an outage this often until it is acknowledged.'),
});
export type NewSubscription = z.output<typeof NewSubscription>;

export const Subscription = z.object({
  id: z.string(),
  channelId: z.string(),
  events: z.array(z.string()),
  selector: z.record(z.string(), z.string()),
  severity: z.enum(SEVERITIES),
  remindSeconds: z.number().nullable(),
  createdAt: Timestamp,
});
export type Subscription = z.output<typeof Subscription>;

export function toSubscription(row: Selectable<SubscriptionTable>): Subscription {
  return {
    id: row.id,
    channelId: row.channelId,
    events: fromJson(row.events),
    selector: fromJson(row.selector),
    severity: row.severity,
    remindSeconds: toSeconds(row.remindMs),
    createdAt: toIso(row.createdAt),
  };
}

export async function createSubscription(
  tx: Transaction,
  project: string,
  input: NewSubscription,
): Promise<Subscription> {
  const { id: channelId } = await lockChannel(tx, project, input.channelId);
  const row = await tx.query
    .insertInto('stillhere_subscriptions')
    .values({
      id: newId('sub'),
      project,
      channelId,
      events: toJson([...new Set(input.events)]),
      selector: toJson(input.selector),
      severity: input.severity,
      remindMs: toMs(input.remindSeconds),
      createdAt: tx.engine.now(),
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  return toSubscription(row);
}

export async function updateSubscription(
  tx: Transaction,
  id: string,
  { severity, remindSeconds }: Pick<NewSubscription, 'severity' | 'remindSeconds'>,
): Promise<void> {
  const { numUpdatedRows } = await tx.query
    .updateTable('stillhere_subscriptions')
    .set({ severity, remindMs: toMs(remindSeconds) })
    .where('id', '=', id)
    .executeTakeFirstOrThrow();
  if (numUpdatedRows === 0n) throw notFound('subscription', id);
}

export async function deleteSubscription(
  tx: Transaction,
  project: string,
  id: string,
): Promise<Subscription | undefined> {
  const row = await tx.query
    .deleteFrom('stillhere_subscriptions')
    .where('project', '=', project)
    .where('id', '=', id)
    .returningAll()
    .executeTakeFirst();
  return row && toSubscription(row);
}

export function listSubscriptions(
  db: Queries,
  project: string,
  page: PageQuery,
): Promise<Page<Subscription>> {
  const select = db.query
    .selectFrom('stillhere_subscriptions')
    .selectAll()
    .where('project', '=', project)
    .where('id', '>', afterText(page))
    .orderBy('id');
  return readPage(select, page, (row) => row.id, toSubscription);
}
