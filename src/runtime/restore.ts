import { type RawBuilder, sql } from 'kysely';
import { nextLastSeen } from '../agents/heartbeats/group-commit.js';
import type { AuditLog } from '../audit/log.js';
import { withdrawCalls } from '../automation/calls.js';
import type { Transaction } from '../db/database.js';

/** A thread whose only message was dropped has not opened after all. */
async function recountThreads({ query }: Transaction): Promise<void> {
  const count = (
    condition: string,
  ): RawBuilder<number> => sql`(select count(*) from stillhere_deliveries as delivery
    where delivery."incidentSeq" = stillhere_threads."incidentSeq"
      and delivery."channelId" = stillhere_threads."channelId" and delivery.severity = stillhere_threads.severity
      and ${sql.raw(condition)})`;
  await query
    .updateTable('stillhere_threads')
    .set({
      down: count("event = 'agent.offline'"),
      back: count("event = 'agent.online'"),
      // A resolution that was dropped is owed again, and an opening that was is not.
      messages: sql`case when ${count(`event = 'agent.offline' and "deliveredAt" is not null`)} > ${count(`event = 'agent.online' and "messageSeq" is not null`)} then 1 else 0 end`,
      dueAt: sql`case when ${count('"messageSeq" is null and "episodeSeq" is not null')} > 0 then 0 end`,
    })
    .execute();
  await query.deleteFrom('stillhere_threads').where('down', '=', 0).execute();
}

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

  await query
    .deleteFrom('stillhere_messages')
    .where('deliveredAt', 'is', null)
    .where('seq', 'in', unsent.select('messageSeq'))
    .execute();
  // Such a message may have carried ends too, which are still owed.
  await query
    .updateTable('stillhere_deliveries')
    .set({ messageSeq: null })
    .where('deliveredAt', 'is', null)
    .where('messageSeq', 'not in', query.selectFrom('stillhere_messages').select('seq'))
    .execute();
  await query
    .deleteFrom('stillhere_deliveries')
    .where(sql`("episodeSeq", "channelId")`, 'in', unsent.select(['episodeSeq', 'channelId']))
    .execute();
  await query
    .deleteFrom('stillhere_outbox')
    .where('event', 'in', ['agent.offline', 'worker.offline', 'job.failed'])
    .execute();
  await query.deleteFrom('stillhere_firings').where('outcome', 'is', null).execute();
  await query.deleteFrom('agent_runs').execute();
  await query
    .updateTable('agents')
    .set({ runningSince: null })
    .where('runningSince', 'is not', null)
    .execute();
  await withdrawCalls(tx, sql`true`);
  await recountThreads(tx);
  await query.deleteFrom('stillhere_replicas').execute();
  await audit.checkSecret(tx);
  await audit.append(tx, [{ project: null, actor, action: 'server.restored' }]);
}
