import type { Dialect, Expression, RawBuilder, SqlBool } from 'kysely';

type ColumnValues = Record<string, readonly number[] | readonly string[]>;

/** Everything in which SQLite and PostgreSQL differ. Queries are written once, on top of this. */
export interface Engine {
  name: 'sqlite' | 'postgres';
  dialect: Dialect;
  /** The database's clock, in whole milliseconds. */
  now(): RawBuilder<number>;
  /** `column in (…)` as one parameter, so the statement is the same for any number of values. */
  isAnyOf(column: string, values: readonly number[] | readonly string[]): RawBuilder<SqlBool>;
  /** `column in (subquery)`, evaluated once and then looked up by index. */
  isAmong(column: string, subquery: Expression<unknown>): RawBuilder<SqlBool>;
  /** A table made of equally long, non-empty arrays. */
  table<Columns extends ColumnValues>(
    columns: Columns,
  ): RawBuilder<{ [Name in keyof Columns]: Columns[Name][number] }>;
  /** A statement that may rewrite a large table, so that the usual timeout must not apply. */
  longStatement(text: string): RawBuilder<unknown>;
  /** Ends a select. Empty on SQLite, where a transaction already holds the only write lock. */
  lockRows: RawBuilder<unknown>;
  lockFreeRows: RawBuilder<unknown>;
  hasRowLocks: boolean;
  /** Makes concurrent migrations take turns, for the rest of the transaction. */
  lockSchema: RawBuilder<unknown>;
  /** The names of existing tables, as a `name` column. */
  tableNames: RawBuilder<{ name: string }>;
  ddl: {
    /** A primary key that counts up and is never reused. */
    serialKey: string;
    /** A primary key whose numbers are given. */
    numberKey: string;
    /** Text that sorts by bytes. */
    sortedText: string;
    /** Ends a table that is only ever reached through its primary key. */
    keyedTable: string;
    /** Ends a table whose rows are rewritten constantly. */
    hotTable: string;
  };
  /** Whether the same work may succeed if simply run again. */
  isContention(error: unknown): boolean;
  /** Whether a unique constraint refused the write. */
  isDuplicate(error: unknown): boolean;
  /** Whether the database, rather than the query, is at fault. */
  isOutage(error: unknown): boolean;
}
