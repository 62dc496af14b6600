import type { RawBuilder } from 'kysely';
import { sql } from 'kysely';
import { advanceChecks, CHECK_NOW, scheduleChecks, setOwedSlot } from '../../agents/deadline-state.js';
import { deleteAgentRows } from '../../agents/store.js';
import type { Database, Queries, Transaction } from '../../db/database.js';
import { pluck } from '../../support/collections.js';
import { MINUTE } from '../../support/time.js';
import { elapsedSince } from '../../time/stretches.js';
import { continueRecheck } from '../../time/watch.js';
import type { WatchClock, WatchedTime } from '../../time/watched-time.js';
import { owedSlotOf } from '../detectors/missed-run.js';
import { deadlineOf } from '../detectors/nearest.js';
import { openEpisodesOf } from '../episodes/episodes.js';
import type { DeadlineRow } from '../liveness.js';
import { DEADLINE_COLUMNS, effectiveThresholds, isNew, untilConfirmed } from '../liveness.js';
import { lookaheadOf } from './lookahead.js';

/** An agent that looked due, and the `lastSeen` it had then. */
export interface Candidate {
  key: number;
  lastSeen: number;
}

/** A place in the queue of agents to check. */
export interface CheckPosition {
  checkAt: number;
  key: number;
}

export const FIRST_POSITION: CheckPosition = { checkAt: CHECK_NOW, key: 0 };

export interface CheckBatch {
  /** Steady. Only agents whose `checkAt` has come by then are checked. */
  dueBy: number;
  after: CheckPosition;
  limit: number;
  ephemeralRetentionMs: number;
}

const RECHECK_BATCH_SIZE = 5000;

/** Jobs are checked this often, because a gap or a success can bring a job's next slot nearer in steady time. */
const JOB_CHECK_MS = MINUTE / 2;

/** The watched time until an ephemeral agent that is down, or never sent a heartbeat, is removed. */
function untilRemoved(agent: DeadlineRow, watched: WatchedTime, retentionMs: number): number {
  const isGone =
    agent.downAt === agent.lastSeen ||
    (isNew(agent) && agent.firstContactMs === null && agent.runningSince === null);
  if (!agent.ephemeral || !isGone) return Infinity;
  const elapsed = elapsedSince(watched.stretches, Math.max(agent.lastSeen, agent.runningSince ?? 0));
  return untilConfirmed(elapsed, effectiveThresholds(agent, watched.defaults)) + retentionMs;
}

/** An agent that is removed while a silence or its parent holds its outage would never page. */
async function awaitsItsPage(tx: Transaction, agentKey: number): Promise<boolean> {
  const heldBy = (await openEpisodesOf(tx, [agentKey])).get(agentKey)?.heldBy;
  return heldBy === 'silence' || heldBy === 'parent';
}

/** Steady. When to check an agent that is not due yet; null if there is no need, or the lookahead will find it. */
function nextCheckOf(
  agent: DeadlineRow,
  watched: WatchedTime,
  waitMs: number,
  removeMs: number,
): number | null {
  const { timeoutMs, graceMs } = effectiveThresholds(agent, watched.defaults);
  // A heartbeat can bring the deadline nearer, by cancelling the allowance for a gap or by being the first.
  const soonestMs = agent.schedule === null ? timeoutMs + graceMs : JOB_CHECK_MS;
  const nextMs = Math.min(waitMs, removeMs, agent.downAt === null ? soonestMs : Infinity);
  // The lookahead knows only of the deadline that falls a timeout and a grace after `lastSeen`.
  const hasOtherDeadline =
    agent.schedule !== null ||
    agent.runningSince !== null ||
    (isNew(agent) && agent.firstContactMs !== null) ||
    removeMs < Infinity;
  const leftToLookahead = !hasOtherDeadline && nextMs > lookaheadOf(watched.defaults);
  return leftToLookahead || nextMs === Infinity ? null : watched.steady + nextMs;
}

/**
 * Checks the agents whose `checkAt` has come. Those that are overdue are candidates for a claim, and the
 * rest get a later `checkAt` or none. So `lastSeen` needs no index, which would slow every heartbeat.
 * `next` is where to go on from, or undefined at the end of the queue.
 */
export async function checkDueAgents(
  tx: Transaction,
  watchClock: WatchClock,
  { dueBy, after, limit, ephemeralRetentionMs }: CheckBatch,
): Promise<{ candidates: Candidate[]; next: CheckPosition | undefined }> {
  const agents = await tx.query
    .selectFrom('agents')
    .select([...DEADLINE_COLUMNS, 'checkAt'])
    .$narrowType<{ checkAt: number }>()
    .where('checkAt', '<=', dueBy)
    .where((eb) => eb(eb.refTuple('checkAt', 'key'), '>', eb.tuple(after.checkAt, after.key)))
    .orderBy('checkAt')
    .orderBy('key')
    .limit(limit)
    .modifyEnd(tx.engine.lockFreeRows)
    .execute();
  const watched = await watchClock.confirmed(tx);
  const candidates: Candidate[] = [];
  const checks = new Map<number, number | null>();
  const removed: number[] = [];
  for (const agent of agents) {
    const slotAt = isNew(agent) ? null : owedSlotOf(agent);
    if (slotAt !== null && agent.slotFor !== agent.lastSeen) {
      Object.assign(agent, { slotAt, slotFor: agent.lastSeen });
      await setOwedSlot(tx, sql`key = ${agent.key}`, slotAt);
    }
    const waitMs = deadlineOf(agent, watched)?.waitMs ?? Infinity;
    const removeMs = untilRemoved(agent, watched, ephemeralRetentionMs);
    if (waitMs <= 0) candidates.push(agent);
    else if (removeMs > 0) checks.set(agent.key, nextCheckOf(agent, watched, waitMs, removeMs));
    else if (await awaitsItsPage(tx, agent.key))
      checks.set(agent.key, watched.steady + Math.max(MINUTE, ephemeralRetentionMs));
    else removed.push(agent.key);
  }
  await scheduleChecks(tx, checks);
  if (removed.length > 0) await deleteAgentRows(tx, tx.engine.isAnyOf('key', removed));
  return { candidates, next: agents[limit - 1] };
}
/** Steady. When some agent or held episode is next due for a check. */
export async function nextCheckAt(db: Queries): Promise<number> {
  const earliest = (table: string, column: string): RawBuilder<number | null> =>
    sql`(select ${sql.id(column)} from ${sql.id(table)} where ${sql.id(column)} is not null order by 1 limit 1)`;
  const { agent, held } = await db.query
    .selectNoFrom([
      earliest('agents', 'checkAt').as('agent'),
      earliest('agent_offline_alerts', 'reviewAt').as('held'),
    ])
    .executeTakeFirstOrThrow();
  return Math.min(agent ?? Infinity, held ?? Infinity);
}

/** After the default timeout or grace was shortened, has one batch of agents checked again. Says whether it did. */
export async function recheckAfterNewDefaults(db: Database): Promise<boolean> {
  const { recheckBelowKey } = await db.query
    .selectFrom('stillhere_watch')
    .selectAll()
    .executeTakeFirstOrThrow();
  if (recheckBelowKey === 0) return false;
  const rows = await db.query
    .selectFrom('agents')
    .select('key')
    .where('key', '<', recheckBelowKey)
    .orderBy('key', 'desc')
    .limit(RECHECK_BATCH_SIZE)
    .execute();
  const keys = pluck(rows, 'key');
  await db.write(async (tx) => {
    await advanceChecks(tx, keys);
    await continueRecheck(tx, recheckBelowKey, keys[RECHECK_BATCH_SIZE - 1] ?? 0);
  });
  return true;
}
