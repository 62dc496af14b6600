import type { Updateable } from 'kysely';
import { sql } from 'kysely';
import { AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import type { Queries, Transaction } from '../db/database.js';
import { Database, readNow } from '../db/database.js';
import { raiseNotice } from '../db/outbox.js';
import { pluck } from '../support/collections.js';
import { formatDuration, MINUTE } from '../support/time.js';
import type { ChannelRow } from './channel-store.js';
import type { SendResult } from './channels/common/channel-type.js';
import { hasWorkBy, isOvertaken } from './deliveries.js';
import type { ChannelTable } from './tables.js';

const ANNOUNCE_AFTER_MS = 5 * MINUTE;

const HEALTHY = { lastError: null, brokenAt: null, failingSince: null, isAnnounced: 0 };

/** For a query on channels: it is a user's, and not a hidden one for a rule's calls or for closing. */
export const isListed = sql<boolean>`("ruleId" is null and "closesAt" is null)`;

async function update(tx: Transaction, { id }: ChannelRow, changes: Updateable<ChannelTable>): Promise<void> {
  await tx.query.updateTable('stillhere_channels').set(changes).where('id', '=', id).execute();
}

async function titleOf(db: Queries, { name, ruleId }: ChannelRow): Promise<string> {
  if (ruleId === null) return `The channel ${name}`;
  const rule = await db.query
    .selectFrom('stillhere_rules')
    .select('name')
    .where('id', '=', ruleId)
    .executeTakeFirst();
  return `The webhook of the rule ${rule?.name ?? ruleId}`;
}

async function announce(
  tx: Transaction,
  audit: AuditLog,
  channel: ChannelRow,
  what: string,
  error: string,
): Promise<void> {
  const { id, project, name, ruleId, closesAt, isAnnounced, brokenAt } = channel;
  await update(tx, channel, { brokenAt: brokenAt ?? (await readNow(tx)), isAnnounced: 1 });
  if (isAnnounced || closesAt !== null) return;
  await audit.append(tx, [
    {
      project,
      actor: SYSTEM_ACTOR,
      action: 'channel.broken',
      target: ruleId ?? id,
      details: { name, error },
    },
  ]);
  await raiseNotice(tx, 'channel.broken', project, {
    title: `${await titleOf(tx, channel)} ${what}`,
    text: `${error}\nWhat it has to deliver is kept until it is fixed.`,
    data: { channelId: id, ...(ruleId && { ruleId }) },
    standing: { topic: `channel ${id}`, isOver: false },
  });
}

export async function endAnnouncement(tx: Transaction, channel: ChannelRow, what: string): Promise<void> {
  if (!channel.isAnnounced) return;
  await raiseNotice(tx, 'channel.fixed', channel.project, {
    title: `${await titleOf(tx, channel)} ${what}`,
    text: '',
    data: { channelId: channel.id },
    standing: { topic: `channel ${channel.id}`, isOver: true },
  });
}

/** Records what a send says of its locked channel. It is failing until no message that has failed is left. */
export async function noteResult(
  tx: Transaction,
  audit: AuditLog,
  channel: ChannelRow,
  result: SendResult,
  steady: number,
): Promise<void> {
  if (result.outcome !== 'delivered') {
    await update(tx, channel, { lastError: result.error, failingSince: channel.failingSince ?? steady });
    if (result.outcome === 'broken') await announce(tx, audit, channel, 'is broken', result.error);
    return;
  }
  if (channel.lastError === null) return;
  const failed = await tx.query
    .selectFrom('stillhere_messages')
    .select('lastError')
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('lastError', 'is not', null)
    .where(sql<boolean>`not ${isOvertaken('stillhere_messages.seq')}`)
    .limit(1)
    .executeTakeFirst();
  await update(tx, channel, failed ? { ...failed, brokenAt: null } : HEALTHY);
  if (!failed) await endAnnouncement(tx, channel, 'works again');
}

/** For a query on `channel`. */
const hasWork = hasWorkBy(Number.MAX_SAFE_INTEGER);

/**
 * Announces the channels that have been failing for too long, whatever their error. A rule's webhook has no test to
 * end that, so it ends when its calls have all been withdrawn.
 */
export async function announceFailing(db: Database, audit: AuditLog, steady: number): Promise<void> {
  const isDue = sql<boolean>`"failingSince" <= ${steady - ANNOUNCE_AFTER_MS}
    and ("isAnnounced" = 0 or ("ruleId" is not null and not ${hasWork}))`;
  if (
    !(await db.query.selectFrom('stillhere_channels as channel').select('id').where(isDue).executeTakeFirst())
  )
    return;
  await db.write(async (tx) => {
    const channel = await tx.query
      .selectFrom('stillhere_channels as channel')
      .selectAll()
      .select(sql<number>`cast(${hasWork} as integer)`.as('hasWork'))
      .where(isDue)
      .limit(1)
      .modifyEnd(tx.engine.lockFreeRows)
      .executeTakeFirst();
    if (!channel) return;
    tx.afterCommit('deliveriesReady');
    const what = `has been failing for ${formatDuration(ANNOUNCE_AFTER_MS)}`;
    if (channel.hasWork) return announce(tx, audit, channel, what, channel.lastError ?? '');
    await update(tx, channel, { failingSince: null, isAnnounced: 0 });
    await endAnnouncement(tx, channel, 'has nothing left to deliver');
  });
}

/** Clears the channel's error, so that its waiting messages are tried at once. */
export async function markFixed(tx: Transaction, channel: ChannelRow, what: string): Promise<void> {
  await update(tx, channel, { ...HEALTHY, sendAfter: null });
  await tx.query
    .updateTable('stillhere_messages')
    .set({ retryAt: 0 })
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('retryAt', 'is not', null)
    .execute();
  await endAnnouncement(tx, channel, what);
  tx.afterCommit('deliveriesReady');
}

/** Records a test, with no notice of a failure since the tester knows. It does nothing if the settings have changed. */
export async function noteTest(
  tx: Transaction,
  { id, config }: ChannelRow,
  result: SendResult,
): Promise<void> {
  const select = tx.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('id', '=', id)
    .where('config', '=', config);
  const channel = await select.modifyEnd(tx.engine.lockRows).executeTakeFirst();
  if (!channel) return;
  if (result.outcome === 'delivered')
    return channel.lastError === null ? undefined : markFixed(tx, channel, 'works again');
  const brokenAt = channel.brokenAt ?? (result.outcome === 'broken' ? await readNow(tx) : null);
  await update(tx, channel, { lastError: result.error, brokenAt });
}

/** Hidden channels page nobody, so they do not count. */
export async function countBrokenChannels(db: Queries): Promise<number> {
  return (
    await db.query
      .selectFrom('stillhere_channels')
      .select('id')
      .where(isListed)
      .where('brokenAt', 'is not', null)
      .execute()
  ).length;
}

export async function failingChannelNames(db: Queries, project: string): Promise<string[]> {
  const rows = await db.query
    .selectFrom('stillhere_channels')
    .select('name')
    .where('project', '=', project)
    .where(isListed)
    .where('lastError', 'is not', null)
    .orderBy('name')
    .execute();
  return pluck(rows, 'name');
}
