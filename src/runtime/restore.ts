import { sql } from 'kysely';
import { restartDeadlines } from '../agents/deadline-state.js';
import type { AuditLog } from '../audit/log.js';
import { withdrawFirings } from '../automation/firings.js';
import type { Transaction } from '../db/database.js';
import { discardEvents } from '../db/outbox.js';
import { withdrawDeliveries } from '../delivery/deliveries.js';
import { forgetAllRuns } from '../detection/jobs/runs.js';
import { forgetUntold } from '../paging/threads/restore.js';
import { forgetReplicas } from '../time/watch.js';

/**
 * A backup knows nothing of the heartbeats and recoveries since it was taken. So its unsent
 * outages are dropped and every deadline starts afresh: only an agent that is down now will page.
 */
export async function forgetStaleNews(tx: Transaction, audit: AuditLog, actor: string): Promise<void> {
  const { query } = tx;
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
  await restartDeadlines(tx, sql`("downAt" is null or key in ${unannounced})`);
  // An opening's end is dropped with it, so that nobody is told of an end with no outage before it.
  await withdrawDeliveries(
    tx,
    sql`("episodeSeq", "channelId") in ${unsent.select(['episodeSeq', 'channelId'])}`,
  );
  await discardEvents(tx, ['agent.offline', 'episode.failed', 'worker.offline', 'job.failed']);
  await withdrawFirings(tx);
  await forgetAllRuns(tx);
  await forgetUntold(tx);
  await forgetReplicas(tx);
  await audit.checkSecret(tx);
  await audit.append(tx, [{ project: null, actor, action: 'server.restored' }]);
}
