import type { RawBuilder, SelectQueryBuilder } from 'kysely';
import type { Queries } from '../db/database.js';
import type { Schema } from '../db/schema.js';

/** Locks are always taken in one order, so that none deadlock: agents by key, episodes, the audit head. */
export function lockAgents(
  { query, engine }: Queries,
  keys: readonly number[],
  lock: RawBuilder<unknown> = engine.lockRows,
): SelectQueryBuilder<Schema, 'agents', { key: number }> {
  return query
    .selectFrom('agents')
    .select('key')
    .where(engine.isAnyOf('key', keys))
    .orderBy('key')
    .modifyEnd(lock);
}
