import { sql } from 'kysely';
import { advanceChecks, CHECK_NOW, scheduleChecks, setOwedSlot } from '../../agents/deadline-state.js';
import { deleteAgentRows } from '../../agents/store.js';
import type { Database, Queries, Transaction } from '../../db/database.js';
import { pluck } from '../../support/collections.js';
import { MINUTE, SECOND } from '../../support/time.js';
import { elapsedSince } from '../../time/stretches.js';
import { continueRecheck } from '../../time/watch.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { owedSlotOf } from '../detectors/missed-run.js';
import { deadlineOf } from '../detectors/nearest.js';
import type { DeadlineRow } from '../liveness.js';
import { DEADLINE_COLUMNS, effectiveThresholds, isNew, untilConfirmed } from '../liveness.js';
import { noteCleared } from '../pools/members.js';
import type { Detection } from '../services.js';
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
    agent.downAt === agent.lastSeen || (isNew(agent) && deadlineOf(agent, watched) === undefined);
  if (!agent.ephemeral || !isGone) return Infinity;
  const elapsed = elapsedSince(watched.stretches, Math.max(agent.lastSeen, agent.runningSince ?? 0));
  return untilConfirmed(elapsed, effectiveThresholds(agent, watched.defaults)) + retentionMs;
}

async function clearAgents(tx: Transaction, agents: DeadlineRow[]): Promise<void> {
  await noteCleared(
    tx,
    pluck(
      agents.filter(({ downAt }) => downAt !== null),
      'key',
    ),
  );
  await deleteAgentRows(tx, tx.engine.isAnyOf('key', pluck(agents, 'key')));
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
  { watchClock, outages, onFailure }: Detection,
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
  const expired: DeadlineRow[] = [];
  for (const agent of agents) {
    let slotAt: number | null;
    try {
      slotAt = owedSlotOf(agent);
    } catch (err) {
      onFailure({ err, agentKey: agent.key }, "A job's schedule cannot be read, so it is not watched");
      checks.set(agent.key, watched.steady + JOB_CHECK_MS);
      continue;
    }
    if (slotAt !== null && agent.slotFor !== agent.lastSeen) {
      Object.assign(agent, { slotAt, slotFor: agent.lastSeen });
      await setOwedSlot(tx, sql`key = ${agent.key}`, slotAt);
    }
    const waitMs = deadlineOf(agent, watched)?.waitMs ?? Infinity;
    const removeMs = untilRemoved(agent, watched, ephemeralRetentionMs);
    if (waitMs <= 0) candidates.push(agent);
    else if (removeMs > 0) checks.set(agent.key, nextCheckOf(agent, watched, waitMs, removeMs));
    else expired.push(agent);
  }
  if (expired.length > 0) {
    const kept = await outages.awaitingPage(tx, pluck(expired, 'key'));
    for (const key of kept) checks.set(key, watched.steady + Math.max(SECOND, ephemeralRetentionMs));
    await clearAgents(
      tx,
      expired.filter(({ key }) => !kept.has(key)),
    );
  }
  await scheduleChecks(tx, checks);
  return { candidates, next: agents[limit - 1] };
}
/** Steady. When some agent is next due for a check. */
export async function nextCheckAt(db: Queries): Promise<number> {
  const next = await db.query
    .selectFrom('agents')
    .select('checkAt')
    .where('checkAt', 'is not', null)
    .orderBy('checkAt')
    .limit(1)
    .executeTakeFirst();
  return next?.checkAt ?? Infinity;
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
