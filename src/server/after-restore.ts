import { sql } from 'kysely';
import type { AuditLog } from '../audit/log.js';
import type { Transaction } from '../db/database.js';
import { nextLastSeen } from '../directory/heartbeats.js';

/**
 * A backup knows nothing of the heartbeats and recoveries since it was taken. So its unsent
 * outages are dropped and every deadline starts afresh: only an agent that is down now will page.
 */
export async function forgetStaleNews(tx: Transaction, audit: AuditLog, actor: string): Promise<void> {
  const { query, engine } = tx;
  const unsent = query
    .selectFrom('stillhere_deliveries')
    .where('event', '=', 'agent.offline')
    .where('deliveredAt', 'is', null);
  const unrouted = query
    .selectFrom('stillhere_outbox')
    .select('episodeSeq')
    .where('event', '=', 'agent.offline');
  const unannounced = query
    .selectFrom('agent_offline_alerts')
    .select('agentKey')
    .where('endedAt', 'is', null)
    .where('seq', 'in', unsent.select('episodeSeq').union(unrouted));
  await query
    .updateTable('agents')
    .set({ lastSeen: nextLastSeen(engine.now()) })
    .where(sql<boolean>`"lastSeen" <> coalesce("newAt", -1)`)
    .where((eb) => eb.or([eb('downAt', 'is', null), eb('key', 'in', unannounced)]))
    .execute();

  await query.deleteFrom('stillhere_messages').where('seq', 'in', unsent.select('messageSeq')).execute();
  await query
    .deleteFrom('stillhere_deliveries')
    .where(sql`("episodeSeq", "channelId")`, 'in', unsent.select(['episodeSeq', 'channelId']))
    .execute();
  await query.deleteFrom('stillhere_outbox').where('event', '=', 'agent.offline').execute();
  await query.deleteFrom('stillhere_replicas').execute();
  await audit.checkSecret(tx);
  await audit.append(tx, [{ project: null, actor, action: 'server.restored' }]);
}
