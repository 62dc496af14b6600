import { sql } from 'kysely';
import { restartDeadlines } from '../agents/deadline-state.js';
import type { AuditLog } from '../audit/log.js';
import { withdrawFirings } from '../automation/firings.js';
import type { Transaction } from '../db/database.js';
import { discardEvents } from '../db/outbox.js';
import { forgetAllRuns } from '../detection/jobs/runs.js';
import { forgetTriggers, reviewAgain } from '../paging/outages/store.js';
import { forgetUntold } from '../paging/threads/restore.js';
import { forgetReplicas, markRestored } from '../time/watch.js';

/**
 * A backup knows nothing of the heartbeats and recoveries since it was taken. So agents that were up start afresh, and
 * those that were down stay so. A channel that had not been told of one is told only if it does not report now.
 */
export async function forgetStaleNews(tx: Transaction, audit: AuditLog, actor: string): Promise<void> {
  await restartDeadlines(tx, sql`coalesce("downAt", -1) <> "lastSeen"`);
  await forgetAllRuns(tx);
  const triggered = await discardEvents(tx, [
    'agent.offline',
    'episode.failed',
    'worker.offline',
    'job.failed',
  ]);
  await forgetTriggers(tx, [...triggered, ...(await withdrawFirings(tx))]);
  await forgetUntold(tx);
  await reviewAgain(tx, sql`true`);
  await markRestored(tx);
  await forgetReplicas(tx);
  await audit.checkSecret(tx);
  await audit.append(tx, [{ project: null, actor, action: 'server.restored' }]);
}
