import { Refusal } from '../../support/errors.js';
import type { Queries, Transaction } from '../database.js';

export type Migration = (tx: Transaction) => Promise<void>;

export async function tableNames({ query, engine }: Queries): Promise<string[]> {
  return (await engine.tableNames.execute(query)).rows.map(({ name }) => name);
}

/** Runs statements that are separated by semicolons, unless the application has a table of the same name. */
export async function runStatements(tx: Transaction, statements: string): Promise<void> {
  const clash = (await tableNames(tx)).find((name) => statements.includes(`create table ${name} (`));
  if (clash) {
    throw new Refusal(
      'conflict',
      `The database has a table "${clash}" that is not Stillhere's. Use another database or, on ` +
        'PostgreSQL, another schema: create it, and add ?options=-csearch_path%3D<schema> to the URL.',
    );
  }
  for (const statement of statements.split(';')) await tx.engine.longStatement(statement).execute(tx.query);
}
