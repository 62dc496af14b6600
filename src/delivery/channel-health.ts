import type { Queries, Transaction } from '../db/database.js';
import { pluck } from '../support/collections.js';
import type { ChannelRow } from './channel-store.js';

/** Clears the channel's error, so that its waiting messages are tried at once. */
export async function markFixed(tx: Transaction, id: string): Promise<void> {
  await tx.query
    .updateTable('stillhere_channels')
    .set({ sendAfter: null, lastError: null, brokenAt: null })
    .where('id', '=', id)
    .execute();
  await tx.query
    .updateTable('stillhere_messages')
    .set({ retryAt: null })
    .where('channelId', '=', id)
    .where('deliveredAt', 'is', null)
    .execute();
  tx.afterCommit('deliveriesReady');
}

/** Marks a channel whose test failed, with no notice since the tester knows. It does nothing if the settings changed. */
export async function markBroken(
  tx: Transaction,
  { id, config, brokenAt }: ChannelRow,
  lastError: string,
): Promise<void> {
  await tx.query
    .updateTable('stillhere_channels')
    .set({ lastError, brokenAt: brokenAt ?? tx.engine.now() })
    .where('id', '=', id)
    .where('config', '=', config)
    .execute();
}

/** A rule's hook pages nobody, so it does not count. */
export async function countBrokenChannels(db: Queries): Promise<number> {
  return (
    await db.query
      .selectFrom('stillhere_channels')
      .select('id')
      .where('ruleId', 'is', null)
      .where('brokenAt', 'is not', null)
      .execute()
  ).length;
}

export async function failingChannelNames(db: Queries, project: string): Promise<string[]> {
  const rows = await db.query
    .selectFrom('stillhere_channels')
    .select('name')
    .where('project', '=', project)
    .where('ruleId', 'is', null)
    .where('lastError', 'is not', null)
    .orderBy('name')
    .execute();
  return pluck(rows, 'name');
}
