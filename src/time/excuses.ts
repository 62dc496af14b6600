import { sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import { ROWS_PER_STATEMENT } from '../db/database.js';
import { isFound } from '../db/expressions.js';
import { chunks } from '../support/collections.js';

/** Records that a ping of each of these agents has arrived, although it was not stored. */
export async function excuse(tx: Transaction, agentKeys: number[], at: number): Promise<void> {
  for (const some of chunks(agentKeys, ROWS_PER_STATEMENT))
    await tx.query
      .insertInto('stillhere_excuses')
      .values(some.map((agentKey) => ({ agentKey, at })))
      .onConflict((conflict) => conflict.column('agentKey').doUpdateSet({ at }))
      .execute();
}

/** Removes the excuses of agents that have since been heard, confirmed down or removed. Says whether there were any. */
export async function pruneExcuses(tx: Transaction): Promise<boolean> {
  const { numDeletedRows } = await tx.query
    .deleteFrom('stillhere_excuses')
    .where(
      sql<boolean>`not ${isFound(sql`agents where key = "agentKey" and "lastSeen" < at and "downAt" is null`)}`,
    )
    .executeTakeFirstOrThrow();
  return numDeletedRows > 0;
}

export async function readExcuses(db: Queries): Promise<Map<number, number>> {
  const rows = await db.query.selectFrom('stillhere_excuses').selectAll().execute();
  return new Map(rows.map(({ agentKey, at }) => [agentKey, at]));
}
