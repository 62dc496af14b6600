import { type Expression, type RawBuilder, type SqlBool, sql } from 'kysely';

/** The number of rows that meet the condition, or of all rows. */
export function countIf(condition?: Expression<SqlBool>): RawBuilder<number> {
  return condition ? sql`count(*) filter (where ${condition})` : sql`count(*)`;
}
