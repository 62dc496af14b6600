import { z } from 'zod';
import type { Queries } from '../db/database.js';
import { beforeSeq, type Page, PageQuery, readPage } from '../db/page.js';
import { groupBy } from '../support/collections.js';
import { Name, Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';

const DeliveryStatus = z.enum(['pending', 'delivered']);

export const DeliveryQuery = PageQuery.extend({
  status: DeliveryStatus.optional(),
  channelId: Name.optional(),
  episodeId: Name.optional(),
});
export type DeliveryQuery = z.output<typeof DeliveryQuery>;

export const Delivery = z.object({
  id: z.number(),
  channelId: z.string(),
  channelName: z.string(),
  event: z.string(),
  episodeId: z.string().nullable(),
  agentId: z.string().nullable(),
  status: DeliveryStatus,
  key: z.string().nullable().describe('The key of the request that carries it, once that is fixed.'),
  attempts: z.number(),
  lastError: z.string().nullable(),
  createdAt: Timestamp,
  deliveredAt: Timestamp.nullable(),
});
export type Delivery = z.output<typeof Delivery>;

export const Attempt = z.object({
  number: z.number(),
  at: Timestamp,
  durationMs: z.number(),
  error: z.string().nullable(),
});
export type Attempt = z.output<typeof Attempt>;

/** Newest first. */
export function listDeliveries(db: Queries, project: string, filter: DeliveryQuery): Promise<Page<Delivery>> {
  let select = db.query
    .selectFrom('stillhere_deliveries as delivery')
    .innerJoin('stillhere_channels as channel', 'channel.id', 'delivery.channelId')
    .leftJoin('stillhere_messages as message', 'message.seq', 'delivery.messageSeq')
    .leftJoin('agent_offline_alerts as episode', 'episode.seq', 'delivery.episodeSeq')
    .select([
      'delivery.seq as id',
      'delivery.channelId',
      'delivery.event',
      'delivery.createdAt',
      'delivery.deliveredAt',
    ])
    .select(['channel.name as channelName', 'episode.id as episodeId', 'delivery.agentId'])
    .select(['message.key', 'message.attempts', 'message.lastError'])
    .where('delivery.project', '=', project)
    .where('delivery.seq', '<', beforeSeq(filter));
  if (filter.status)
    select = select.where('delivery.deliveredAt', filter.status === 'pending' ? 'is' : 'is not', null);
  if (filter.channelId) select = select.where('delivery.channelId', '=', filter.channelId);
  if (filter.episodeId) select = select.where('episode.id', '=', filter.episodeId);
  return readPage(
    select.orderBy('delivery.seq', 'desc'),
    filter,
    'id',
    (row): Delivery => ({
      ...row,
      status: row.deliveredAt === null ? 'pending' : 'delivered',
      attempts: row.attempts ?? 0,
      createdAt: toIso(row.createdAt),
      deliveredAt: toIso(row.deliveredAt),
    }),
  );
}

/** The latest attempts, newest first; undefined if there is no such delivery. */
export async function listAttempts(
  db: Queries,
  project: string,
  deliveryId: number,
): Promise<Attempt[] | undefined> {
  const delivery = await db.query
    .selectFrom('stillhere_deliveries')
    .select('messageSeq')
    .where('project', '=', project)
    .where('seq', '=', deliveryId)
    .executeTakeFirst();
  if (!delivery) return undefined;
  return delivery.messageSeq === null
    ? []
    : ((await attemptsOf(db, [delivery.messageSeq])).get(delivery.messageSeq) ?? []);
}

async function attemptsOf(db: Queries, messageSeqs: number[]): Promise<Map<number, Attempt[]>> {
  const rows = await db.query
    .selectFrom('stillhere_attempts')
    .selectAll()
    .where(db.engine.isAnyOf('messageSeq', messageSeqs))
    .orderBy('number', 'desc')
    .execute();
  return groupBy(
    rows.map((row) => ({ ...row, at: toIso(row.at) })),
    (row) => row.messageSeq,
  );
}

export const IncidentMessage = Delivery.pick({ channelName: true, status: true, deliveredAt: true }).extend({
  key: z.string(),
  events: z.array(z.string()),
  deliveries: z.number().describe("How many of the incident's events it carries."),
  attempts: z.array(Attempt),
});
export type IncidentMessage = z.output<typeof IncidentMessage>;

const MAX_INCIDENT_MESSAGES = 100;

/** The latest requests made about an incident, newest first, each with its attempts. */
export async function listIncidentMessages(db: Queries, incidentSeq: number): Promise<IncidentMessage[]> {
  const carried = await db.query
    .selectFrom('stillhere_deliveries')
    .select((eb) => ['messageSeq', 'event', eb.fn.countAll<number>().as('count')])
    .where('incidentSeq', '=', incidentSeq)
    .where('messageSeq', 'is not', null)
    .$narrowType<{ messageSeq: number }>()
    .groupBy(['messageSeq', 'event'])
    .orderBy('messageSeq', 'desc')
    .limit(MAX_INCIDENT_MESSAGES)
    .execute();
  const members = groupBy(carried, (row) => row.messageSeq);
  const messages = await db.query
    .selectFrom('stillhere_messages as message')
    .innerJoin('stillhere_channels as channel', 'channel.id', 'message.channelId')
    .select(['message.seq', 'message.key', 'message.deliveredAt', 'channel.name as channelName'])
    .where(db.engine.isAnyOf('message.seq', [...members.keys()]))
    .orderBy('message.seq', 'desc')
    .execute();
  const attempts = await attemptsOf(db, [...members.keys()]);
  return messages.map(({ seq, key, deliveredAt, channelName }) => ({
    key,
    channelName,
    status: deliveredAt === null ? 'pending' : 'delivered',
    deliveredAt: toIso(deliveredAt),
    events: members.get(seq)?.map(({ event }) => event) ?? [],
    deliveries: members.get(seq)?.reduce((sum, { count }) => sum + count, 0) ?? 0,
    attempts: attempts.get(seq) ?? [],
  }));
}
