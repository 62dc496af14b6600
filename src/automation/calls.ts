import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import { toJson } from '../db/json.js';
import type { ChannelRow } from '../delivery/channel-store.js';
import { queueDeliveries, withdrawDeliveries } from '../delivery/deliveries.js';
import type { EpisodeRow } from '../detection/episodes/episodes.js';
import { pluck } from '../support/collections.js';
import type { RuleRow } from './rule.js';

/** A rule's webhook calls go through a hidden channel, and so are signed, retried and logged as any other. */
export function channelOf(db: Queries, ruleId: string): Promise<ChannelRow | undefined> {
  return db.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('ruleId', '=', ruleId)
    .executeTakeFirst();
}

export async function queueCall(
  tx: Transaction,
  rule: RuleRow,
  episode: EpisodeRow,
  now: number,
): Promise<void> {
  const channel = await channelOf(tx, rule.id);
  if (!channel) throw new Error('The rule has lost its webhook.');
  await queueDeliveries(tx, [
    {
      project: rule.project,
      channelId: channel.id,
      event: rule.trigger,
      severity: 'info',
      isLive: Number(rule.trigger !== 'worker.online'),
      episodeSeq: episode.seq,
      agentId: episode.agentId,
      notice: toJson({ title: '', text: '', data: { ruleId: rule.id, ruleName: rule.name } }),
      createdAt: now,
    },
  ]);
}

/** Drops calls that no receiver has taken yet. A restart hook that runs after its agent is back does harm. */
export async function withdrawCalls(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  const channels = await tx.query
    .selectFrom('stillhere_channels')
    .select('id')
    .where('ruleId', 'is not', null)
    .execute();
  if (channels.length === 0) return;
  const ofRules = tx.engine.isAnyOf('channelId', pluck(channels, 'id'));
  const waiting = tx.query
    .selectFrom('stillhere_deliveries')
    .select('channelId')
    .where(ofRules)
    .where('deliveredAt', 'is', null)
    .where(wanted);
  // With the channels locked, no replica can be putting one of these calls in a message.
  await tx.query
    .selectFrom('stillhere_channels')
    .select('id')
    .where('id', 'in', waiting)
    .orderBy('id')
    .modifyEnd(tx.engine.lockRows)
    .execute();
  await tx.query
    .updateTable('stillhere_firings')
    .set({ outcome: 'failed', results: sql`replace(results, '"queued"', '"not_delivered"')` })
    .where(
      sql<boolean>`("episodeSeq", "ruleId") in (
        select "episodeSeq", "ruleId" from ${waiting.select('episodeSeq').as('waiting')}
        join stillhere_channels on id = waiting."channelId" where "lastError" is not null)`,
    )
    .execute();
  await withdrawDeliveries(tx, sql`${ofRules} and (${wanted})`);
}
