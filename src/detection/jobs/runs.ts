import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import { setRunningSince } from '../../agents/deadline-state.js';
import { maxRunOf } from '../../agents/run-times.js';
import type { Transaction } from '../../db/database.js';
import { MINUTE } from '../../support/time.js';
import type { DeadlineRow } from '../liveness.js';

const MAX_OPEN_RUNS = 100;
/** How late a start can arrive after its own finish. It is bounded because some scripts use one id for every run. */
const LATE_START_MS = MINUTE;

export async function startRun(tx: Transaction, agentKey: number, runId: string, now: number): Promise<void> {
  const open = await tx.query
    .selectFrom('agent_runs')
    .select('runId')
    .where('agentKey', '=', agentKey)
    .execute();
  const finished = await tx.query
    .selectFrom('agent_events')
    .select('number')
    .where('agentKey', '=', agentKey)
    .where('runId', '=', runId)
    .where('kind', 'in', ['success', 'failure'])
    .where('at', '>', now - LATE_START_MS)
    .executeTakeFirst();
  // A start that was held up on its way must not open a run that is over.
  if (finished) return;
  // The oldest open run decides the deadline, so nothing is lost by not tracking more.
  if (open.length >= MAX_OPEN_RUNS) return;
  // A repeated start keeps the first one's time, or a job that is restarted for ever would never overrun.
  await tx.query
    .insertInto('agent_runs')
    .values({ agentKey, runId, startedAt: now })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** A finish with no id ends every run, as in Healthchecks. Gives the start of the newest that it ended. */
export async function finishRuns(
  tx: Transaction,
  agentKey: number,
  runId: string | undefined,
): Promise<number | undefined> {
  const runs = tx.query.deleteFrom('agent_runs').where('agentKey', '=', agentKey).returning('startedAt');
  const ended = await (runId ? runs.where('runId', 'in', [runId, '']) : runs).execute();
  return ended.length > 0 ? Math.max(...ended.map(({ startedAt }) => startedAt)) : undefined;
}

/** Copies the start of each agent's oldest open run to its own row, where the sweep reads it. */
export function syncRunningSince(tx: Transaction, agents: Expression<SqlBool>): Promise<void> {
  return setRunningSince(
    tx,
    agents,
    sql`(select min("startedAt") from agent_runs where "agentKey" = agents.key)`,
  );
}

/** A run that was overdue during an outage has been paged for, and must not page again when the outage ends. */
export async function forgetOverdueRuns(tx: Transaction, agent: DeadlineRow, now: number): Promise<void> {
  await tx.query
    .deleteFrom('agent_runs')
    .where('agentKey', '=', agent.key)
    .where('startedAt', '<=', now - maxRunOf(agent))
    .execute();
  await syncRunningSince(tx, sql`key = ${agent.key}`);
}

export async function forgetAllRuns(tx: Transaction): Promise<void> {
  await tx.query.deleteFrom('agent_runs').execute();
  await syncRunningSince(tx, sql`"runningSince" is not null`);
}
