import type { RawBuilder } from 'kysely';
import { sql } from 'kysely';
import { restartDeadlines } from '../agents/deadline-state.js';
import { hasLabels } from '../agents/tags.js';
import type { AuditLog } from '../audit/log.js';
import { withdrawFirings } from '../automation/firings.js';
import type { Transaction } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { discardEvents } from '../db/outbox.js';
import { forgetAllRuns } from '../detection/jobs/runs.js';
import { forgetTriggers, reviewAgain } from '../paging/outages/store.js';
import { forgetUntold } from '../paging/threads/restore.js';
import { forgetReplicas, markRestored } from '../time/watch.js';

/** For a query on agents: it was offline, in a pool that was down. Starting it afresh would read as the pool's recovery. */
async function isMissingFromPool({ query }: Transaction): Promise<RawBuilder<boolean>> {
  const pools = await query
    .selectFrom('stillhere_pools')
    .select(['project', 'selector'])
    .where('downAt', 'is not', null)
    .execute();
  const memberships = pools.map(
    ({ project, selector }) => sql`(project = ${project} and ${hasLabels(fromJson(selector))})`,
  );
  return sql`((${sql.join([sql`false`, ...memberships], sql` or `)}) and exists (select 1 from stillhere_watch as watch
    where agents."lastSeen" = agents."closedAt" or agents."lastSeen" + coalesce(agents."timeoutMs", watch."timeoutMs") <= watch."watchedUntil"))`;
}

/**
 * A backup knows nothing of the heartbeats and recoveries since it was taken. So agents that were up start afresh, and
 * those that were down stay so. A channel that had not been told of one is told only if it does not report now.
 */
export async function forgetStaleNews(tx: Transaction, audit: AuditLog, actor: string): Promise<void> {
  await restartDeadlines(
    tx,
    sql`coalesce("downAt", -1) <> "lastSeen" and not ${await isMissingFromPool(tx)}`,
  );
  await forgetAllRuns(tx);
  const triggered = await discardEvents(tx, ['worker.offline', 'job.failed']);
  await forgetTriggers(tx, [...triggered, ...(await withdrawFirings(tx))]);
  await forgetUntold(tx);
  await reviewAgain(tx, sql`true`);
  await markRestored(tx);
  await forgetReplicas(tx);
  await audit.checkSecret(tx);
  await audit.append(tx, [{ project: null, actor, action: 'server.restored' }]);
}
