import type { Expression, Selectable, SqlBool, UpdateQueryBuilder, UpdateResult } from 'kysely';
import { sql } from 'kysely';
import type { Transaction } from '../db/database.js';
import { readNow } from '../db/database.js';
import { toJson } from '../db/json.js';
import type { Schema } from '../db/schema.js';
import { pluck } from '../support/collections.js';
import { type Schedule } from '../support/schedule/schedule.js';
import { slotOwedAfter } from '../support/schedule/slots.js';
import { nextLastSeen } from './heartbeats/group-commit.js';
import { isUnlockedAmong, lockAgents } from './locks.js';
import type { AgentTable } from './tables.js';

// The writes to the columns of `agents` in which detection keeps its state. `tables.ts` says what each means.

/** A `checkAt` that makes the next sweep work out the agent's deadline. */
export const CHECK_NOW = 0;

/** Stands for a null `checkAt` in a list of numbers. */
const NO_CHECK = -1;

function update(
  tx: Transaction,
  wanted: Expression<SqlBool>,
): UpdateQueryBuilder<Schema, 'agents', 'agents', UpdateResult> {
  return tx.query.updateTable('agents').where(wanted);
}

/** Sets when the sweep next checks each of these locked agents. */
export async function scheduleChecks(tx: Transaction, checks: Map<number, number | null>): Promise<void> {
  if (checks.size === 0) return;
  const schedule = { key: [...checks.keys()], checkAt: [...checks.values()].map((time) => time ?? NO_CHECK) };
  await update(tx, sql`agents.key = schedule.key`)
    .from(tx.engine.table(schedule).as('schedule'))
    .set({
      checkAt: sql`nullif(schedule."checkAt", ${sql.lit(NO_CHECK)})`,
      // A mark that has lapsed is dropped, or a step back of the clock could make it apply again.
      newAt: sql`case when "newAt" = "lastSeen" then "newAt" end`,
    })
    .execute();
}

/** Has the sweep check these agents at that steady time. It skips those whose rows are locked, and gives them. */
export async function checkAgentsAt(tx: Transaction, keys: number[], checkAt: number): Promise<number[]> {
  const rows = await update(tx, isUnlockedAmong(tx, keys)).set({ checkAt }).returning('key').execute();
  const done = new Set(pluck(rows, 'key'));
  return keys.filter((key) => !done.has(key));
}

/** Brings forward the checks that are scheduled for these agents. */
export async function advanceChecks(tx: Transaction, keys: number[]): Promise<void> {
  await update(tx, tx.engine.isAmong('key', lockAgents(tx, keys)))
    .where('checkAt', 'is not', null)
    .set({ checkAt: CHECK_NOW })
    .execute();
}

export async function markDown(tx: Transaction, keys: number[]): Promise<void> {
  // An ephemeral agent is still checked while it is down, so that it is removed in time.
  const checkAt = sql<number | null>`case when ephemeral = 1 then ${sql.lit(CHECK_NOW)} end`;
  await update(tx, tx.engine.isAnyOf('key', keys))
    .set({ downAt: sql.ref('lastSeen'), checkAt })
    .execute();
}

export function markUp(tx: Transaction, keys: number[]): Promise<Selectable<AgentTable>[]> {
  return update(tx, tx.engine.isAnyOf('key', keys))
    .set({ downAt: null, checkAt: CHECK_NOW })
    .returningAll()
    .execute();
}

/** Moves the agents' last heartbeats a millisecond on, which gives each a new anchor for an episode. */
export async function shiftLastSeen(tx: Transaction, keys: number[]): Promise<void> {
  await update(tx, tx.engine.isAnyOf('key', keys)).set({ lastSeen: sql`"lastSeen" + 1` }).execute();
}

/** Counts as a heartbeat for each agent that meets the condition, except that a new agent stays new. */
export async function restartDeadlines(tx: Transaction, wanted: Expression<SqlBool>): Promise<void> {
  const next = nextLastSeen(sql.val(await readNow(tx)));
  await update(tx, wanted)
    .set({ lastSeen: next, newAt: sql`case when "newAt" = "lastSeen" then ${next} end` })
    .execute();
}

export async function setRunningSince(
  tx: Transaction,
  wanted: Expression<SqlBool>,
  runningSince: Expression<number | null>,
): Promise<void> {
  await update(tx, wanted).set({ runningSince, checkAt: CHECK_NOW }).execute();
  tx.afterCommit('deadlinesChanged');
}

export async function setOwedSlot(
  tx: Transaction,
  wanted: Expression<SqlBool>,
  slotAt: number,
): Promise<void> {
  await update(tx, wanted)
    .set({ slotAt, slotFor: sql.ref('lastSeen') })
    .execute();
}

/** For jobs that are about to get this schedule: they cannot have missed a slot from before they had it. */
export async function oweSlotsFromNow(tx: Transaction, keys: number[], schedule: Schedule): Promise<void> {
  const now = await readNow(tx);
  const isChanging = sql`coalesce(schedule, '') <> ${toJson(schedule)}`;
  // A job that has missed a slot of its old schedule still owes that slot.
  const hasMissed = sql`coalesce(schedule is not null and "slotFor" = "lastSeen" and "slotAt" <= ${now}, false)`;
  await setOwedSlot(
    tx,
    sql`${tx.engine.isAnyOf('key', keys)} and ${isChanging} and not ${hasMissed}`,
    slotOwedAfter(schedule, now),
  );
}
