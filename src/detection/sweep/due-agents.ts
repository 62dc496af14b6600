import { sql } from 'kysely';
import { isUnlockedAmong, lockAgents } from '../../agents/locks.js';
import { CHECK_NOW } from '../../agents/store.js';
import type { Database, Transaction } from '../../db/database.js';
import { MINUTE } from '../../support/time.js';
import type { Timelines } from '../../time/watched-time.js';
import { openEpisodesOf } from '../episodes/episodes.js';
import {
  deadlineOf,
  isNew,
  isPlain,
  longestReviewMs,
  owedSlotOf,
  untilCleared,
  WATCHED_COLUMNS,
} from '../liveness.js';
import { lookaheadOf } from './lookahead.js';

/** An agent that looked due, and the `lastSeen` it had then. */
export interface Candidate {
  key: number;
  lastSeen: number;
}

export interface ReviewPosition {
  checkAt: number;
  key: number;
}

export interface Review {
  candidates: Candidate[];
  /** Ephemeral agents that were removed, whose episodes are now over. */
  cleared: number[];
  /** Where to go on from; undefined once every agent that was due for a look has had one. */
  next: ReviewPosition | undefined;
}

export const REVIEW_START: ReviewPosition = { checkAt: CHECK_NOW, key: 0 };

const RECHECK_BATCH_SIZE = 5000;
const NEVER = -1;

async function reschedule(tx: Transaction, schedule: { key: number[]; checkAt: number[] }): Promise<void> {
  if (schedule.key.length === 0) return;
  await tx.query
    .updateTable('agents')
    .from(tx.engine.table(schedule).as('schedule'))
    .set({
      checkAt: sql`nullif(schedule."checkAt", ${sql.lit(NEVER)})`,
      // A mark that has lapsed is dropped, or a step back of the clock could bring it to life.
      newAt: sql`case when "newAt" = "lastSeen" then "newAt" end`,
    })
    .whereRef('agents.key', '=', 'schedule.key')
    .execute();
}

/** An agent that is removed while a silence or its parent holds its outage would never page. */
async function awaitsItsPage(tx: Transaction, agentKey: number): Promise<boolean> {
  const heldBy = (await openEpisodesOf(tx, [agentKey])).get(agentKey)?.heldBy;
  return heldBy === 'silence' || heldBy === 'parent';
}

/**
 * Looks at the agents whose `checkAt` has come: those that have beaten since get a later one, or
 * none, and the rest are candidates. So `lastSeen` needs no index, which would tax every heartbeat.
 */
export function reviewAgents(
  db: Database,
  timelines: Timelines,
  steady: number,
  after: ReviewPosition,
  limit: number,
  ephemeralRetentionMs: number,
): Promise<Review> {
  return db.write(async (tx) => {
    const agents = await tx.query
      .selectFrom('agents')
      .select([...WATCHED_COLUMNS, 'checkAt'])
      .$narrowType<{ checkAt: number }>()
      .where('checkAt', '<=', steady)
      .where((eb) => eb(eb.refTuple('checkAt', 'key'), '>', eb.tuple(after.checkAt, after.key)))
      .orderBy('checkAt')
      .orderBy('key')
      .limit(limit)
      .modifyEnd(tx.engine.lockFreeRows)
      .execute();
    const timeline = await timelines.confirmed(tx);
    const candidates: Candidate[] = [];
    const schedule = { key: new Array<number>(), checkAt: new Array<number>() };
    const cleared: number[] = [];
    for (const agent of agents) {
      const slotAt = isNew(agent) ? null : owedSlotOf(agent);
      if (slotAt !== null && agent.slotFor !== agent.lastSeen) {
        Object.assign(agent, { slotAt, slotFor: agent.lastSeen });
        await tx.query
          .updateTable('agents')
          .set({ slotAt, slotFor: agent.lastSeen })
          .where('key', '=', agent.key)
          .execute();
      }
      const waitMs = deadlineOf(agent, timeline)?.waitMs ?? Infinity;
      const clearMs = untilCleared(agent, timeline, ephemeralRetentionMs);
      if (waitMs <= 0) candidates.push(agent);
      else if (clearMs <= 0 && !(await awaitsItsPage(tx, agent.key))) cleared.push(agent.key);
      else if (clearMs <= 0) {
        schedule.key.push(agent.key);
        schedule.checkAt.push(timeline.steady + Math.max(MINUTE, ephemeralRetentionMs));
      } else {
        const nextMs = Math.min(
          waitMs,
          clearMs,
          agent.downAt === null ? longestReviewMs(agent, timeline.defaults) : Infinity,
        );
        schedule.key.push(agent.key);
        const leftToPatrol =
          isPlain(agent) && clearMs === Infinity && nextMs > lookaheadOf(timeline.defaults);
        schedule.checkAt.push(leftToPatrol || nextMs === Infinity ? NEVER : timeline.steady + nextMs);
      }
    }
    await reschedule(tx, schedule);
    if (cleared.length > 0)
      await tx.query.deleteFrom('agents').where(tx.engine.isAnyOf('key', cleared)).execute();
    return { candidates, cleared, next: agents[limit - 1] };
  });
}

/** Puts off a candidate whose claim failed. It goes to the back of the queue even with no delay. */
export async function postpone(db: Database, key: number, steady: number): Promise<void> {
  await db.write((tx) =>
    tx.query
      .updateTable('agents')
      .set({ checkAt: steady })
      .where(isUnlockedAmong(tx, [key]))
      .execute(),
  );
}

/** After the defaults were shortened, has one batch of agents looked at again. Says whether it did. */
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
  const keys = rows.map(({ key }) => key);
  await db.write(async (tx) => {
    await tx.query
      .updateTable('agents')
      .set({ checkAt: CHECK_NOW })
      .where('checkAt', 'is not', null)
      .where(tx.engine.isAmong('key', lockAgents(tx, keys)))
      .execute();
    await tx.query
      .updateTable('stillhere_watch')
      .set({ recheckBelowKey: keys[RECHECK_BATCH_SIZE - 1] ?? 0 })
      .where('recheckBelowKey', '=', recheckBelowKey)
      .execute();
  });
  return true;
}
