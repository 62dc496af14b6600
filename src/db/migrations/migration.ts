import { Refusal } from '../../support/errors.js';
import type { Queries, Transaction } from '../database.js';

export type Migration = (tx: Transaction) => Promise<void>;

export async function tableNames({ query, engine }: Queries): Promise<string[]> {
  return (await engine.tableNames.execute(query)).rows.map(({ name }) => name);
}

/** Throws if the application has a table of a name that the statements would create. */
export async function refuseClash(tx: Transaction, statements: string): Promise<void> {
  const clash = (await tableNames(tx)).find((name) => statements.includes(`create table ${name} (`));
  if (!clash) return;
  throw new Refusal(
    'conflict',
    `The database has a table "${clash}" that is not Stillhere's. Use another database or, on ` +
      'PostgreSQL, a role with a schema of its own: CREATE SCHEMA AUTHORIZATION <role>.',
  );
}

/** Runs statements that are separated by semicolons. */
export async function runStatements(tx: Transaction, statements: string): Promise<void> {
  await refuseClash(tx, statements);
  for (const statement of statements.split(';')) await tx.engine.longStatement(statement).execute(tx.query);
}
