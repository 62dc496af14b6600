import { type Expression, type RawBuilder, type SqlBool, sql } from 'kysely';

/** The number of rows that meet the condition, or of all rows. */
export function countIf(condition?: Expression<SqlBool>): RawBuilder<number> {
  return condition ? sql`count(*) filter (where ${condition})` : sql`count(*)`;
}

/**
 * As `exists (select 1 from …)`, but always looked up row by row. For `exists`, PostgreSQL may read the whole inner
 * table instead, and does so again for each slice of a scan.
 */
export function isFound(from: Expression<unknown>): RawBuilder<boolean> {
  return sql`((select 1 from ${from} limit 1) is not null)`;
}
