import { type Expression, type SqlBool, sql } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import type { RetirementCause } from './tables.js';

/** Remembers that a person ended these tokens, so that a config file which still lists one cannot bring it back. */
export async function retireTokens(
  tx: Transaction,
  cause: RetirementCause,
  wanted: Expression<SqlBool>,
): Promise<void> {
  await tx.query
    .insertInto('stillhere_retired_tokens')
    .columns(['hash', 'cause'])
    .expression(
      tx.query
        .selectFrom('agent_tokens')
        .select(['hash', sql.lit(cause).as('cause')])
        .where(wanted),
    )
    .onConflict((conflict) => conflict.column('hash').doUpdateSet({ cause }))
    .execute();
}

/** For a token that a person has deliberately given to an agent again. */
export async function reinstateToken(tx: Transaction, hash: string): Promise<void> {
  await tx.query.deleteFrom('stillhere_retired_tokens').where('hash', '=', hash).execute();
}

/** By hash. */
export async function findRetired(db: Queries, hashes: string[]): Promise<Map<string, RetirementCause>> {
  if (hashes.length === 0) return new Map();
  const rows = await db.query
    .selectFrom('stillhere_retired_tokens')
    .selectAll()
    .where(db.engine.isAnyOf('hash', hashes))
    .execute();
  return new Map(rows.map(({ hash, cause }) => [hash, cause]));
}
