import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { SECOND } from '../support/time.js';
import { readMoment } from '../time/steady-time.js';
import { type ChannelRow, typeOf } from './channel-store.js';
import { hasWorkBy, isOvertaken } from './deliveries.js';
import { composeMessage, type StoredMessage } from './messages/compose.js';
import type { Composing, Drafter } from './messages/draft.js';
import type { Message } from './messages/message.js';
import { splitMessage } from './messages/split.js';
import { SEND_TIMEOUT_MS } from './net/transport.js';

/** The right to make one send. A channel has one at a time, which is what keeps its order. */
export interface Lease extends StoredMessage {
  channel: ChannelRow;
  replicaId: string;
}

/** How long after asking for a lease a send may still begin. */
export const LEASE_SLACK_MS = 5 * SECOND;
const LEASE_MS = SEND_TIMEOUT_MS + LEASE_SLACK_MS;

/** When the channel may next send. The lease of a replica that is known to be gone does not count. */
const freeAt = sql<number>`case
  when exists (select 1 from stillhere_replicas where id = channel."leasedBy") then channel."leasedUntil"
  else coalesce(channel."sendAfter", 0) end`;

export type ChannelRef = Pick<ChannelRow, 'id' | 'type'>;

/** The channels with something to send, and how long each must still wait. */
export async function pendingChannels(
  db: Queries,
  steady: number,
): Promise<(ChannelRef & { waitMs: number })[]> {
  const rows = await db.query
    .selectFrom('stillhere_channels as channel')
    .select(['id', 'type', freeAt.as('freeAt')])
    .where(hasWorkBy(steady))
    .orderBy('name')
    .execute();
  return rows.map((row) => ({ id: row.id, type: row.type, waitMs: row.freeAt - steady }));
}

/** After a burst of rejections, rejected messages are tried one a second, however many there are. */
const REJECTION_BURST_MS = 10 * SECOND;

export function afterRejection({ rejectedUntil }: ChannelRow, steady: number): number {
  return Math.min(Math.max(rejectedUntil, steady), steady + REJECTION_BURST_MS - SECOND) + SECOND;
}

type Unsent = StoredMessage & { isOvertaken: number };

async function readUnsent(
  { tx, channel }: Composing,
  wanted: Expression<SqlBool>,
): Promise<Unsent | undefined> {
  const row = await tx.query
    .selectFrom('stillhere_messages')
    .select(['seq', 'attempts', 'blame', 'content'])
    .select(sql<number>`cast(${isOvertaken('stillhere_messages.seq')} as integer)`.as('isOvertaken'))
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where(wanted)
    .orderBy('retryAt')
    .orderBy('attempts')
    .orderBy(sql`blame is not null`)
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  return row?.content ? { ...row, message: fromJson<Message>(row.content) } : undefined;
}

/** Counts another send of the message, unless it has just been withdrawn. */
async function resend({ tx }: Composing, stored: StoredMessage): Promise<StoredMessage | undefined> {
  const { numUpdatedRows } = await tx.query
    .updateTable('stillhere_messages')
    .set((eb) => ({ unanswered: eb('unanswered', '+', 1) }))
    .where('seq', '=', stored.seq)
    .executeTakeFirstOrThrow();
  return numUpdatedRows > 0 ? stored : undefined;
}

/** The stored message, unless there is a live page to pass it. */
async function behindLivePages(
  composing: Composing,
  drafter: Drafter,
  stored: StoredMessage,
): Promise<StoredMessage | undefined> {
  return (await composeMessage({ ...composing, isLiveOnly: true }, drafter)) ?? resend(composing, stored);
}

async function unsentMessage(composing: Composing, drafter: Drafter): Promise<StoredMessage | undefined> {
  const first = await readUnsent(composing, sql`"retryAt" is null`);
  return first && (first.blame ? behindLivePages(composing, drafter, first) : resend(composing, first));
}

async function readRejected(composing: Composing, wanted: Expression<SqlBool>): Promise<Unsent | undefined> {
  const { tx, channel, steady } = composing;
  if (channel.rejectedUntil - steady >= REJECTION_BURST_MS) return undefined;
  const isBatch = sql`(select count(*) from stillhere_deliveries where "messageSeq" = stillhere_messages.seq) > 1`;
  const due = await readUnsent(
    composing,
    sql`"retryAt" <= ${steady} and ${wanted} and (not ${isOvertaken('stillhere_messages.seq')} or ${isBatch})`,
  );
  if (!due?.isOvertaken) return due;
  // Only the one agent's event has to wait.
  await splitMessage(tx, due, steady);
  return readRejected(composing, wanted);
}

/** A live page must not wait for the backlog only because it once shared a request with something that was rejected. */
async function liveHalf(composing: Composing, drafter: Drafter): Promise<StoredMessage | undefined> {
  const half = await readRejected(composing, sql`attempts = 0 and blame is null`);
  return half && behindLivePages(composing, drafter, half);
}

async function rejectedMessage(composing: Composing): Promise<StoredMessage | undefined> {
  const due = await readRejected(composing, sql`true`);
  return due && resend(composing, due);
}

/** A repeat that fails is not retried, since the next one follows soon enough. */
async function repeatedMessage({ tx, channel, steady }: Composing): Promise<StoredMessage | undefined> {
  const { repeatMs } = typeOf(channel);
  if (repeatMs === undefined) return undefined;
  const row = await tx.query
    .selectFrom('stillhere_messages')
    .select(['seq', 'content', 'repeatsLeft'])
    .where('channelId', '=', channel.id)
    .where('repeatAt', '<=', steady)
    .orderBy('repeatAt')
    .limit(1)
    .executeTakeFirst();
  if (!row?.content) return undefined;
  const repeatsLeft = row.repeatsLeft && row.repeatsLeft - 1;
  await tx.query
    .updateTable('stillhere_messages')
    .set(repeatsLeft === 0 ? { repeatAt: null, content: null } : { repeatAt: steady + repeatMs, repeatsLeft })
    .where('seq', '=', row.seq)
    .execute();
  return { seq: row.seq, attempts: 0, message: fromJson<Message>(row.content) };
}

export interface Sender {
  replicaId: string;
  publicUrl: () => string;
}

/** Takes the channel's next message, if it has one and no other replica is sending. */
export async function takeLease(
  tx: Transaction,
  channelId: string,
  { replicaId, publicUrl }: Sender,
  drafter: Drafter,
): Promise<Lease | undefined> {
  const { now, steady } = await readMoment(tx);
  const select = tx.query.selectFrom('stillhere_channels as channel').where('id', '=', channelId);
  if (!(await select.select('id').modifyEnd(tx.engine.lockFreeRows).executeTakeFirst())) return undefined;
  const channel = await select.selectAll().where(freeAt, '<=', steady).executeTakeFirst();
  if (!channel) return undefined;
  const composing = { tx, channel, now, steady, publicUrl: publicUrl() };
  // Messages that the receiver has rejected take only the turns that no news needs.
  const stored =
    (await unsentMessage(composing, drafter)) ??
    (await liveHalf(composing, drafter)) ??
    (await composeMessage(composing, drafter)) ??
    (await rejectedMessage(composing)) ??
    (await repeatedMessage(composing));
  if (!stored) return undefined;
  await tx.query
    .updateTable('stillhere_channels')
    .set({ leasedBy: replicaId, leasedUntil: steady + LEASE_MS })
    .where('id', '=', channelId)
    .execute();
  return { ...stored, channel, replicaId };
}
