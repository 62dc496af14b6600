import type { Transaction } from '../database.js';
import { readNow } from '../database.js';
import { directoryTables } from './1-create-schema/directory.js';
import { vocabularyOf } from './1-create-schema/vocabulary.js';
import type { Migration } from './migration.js';
import { runStatements } from './migration.js';

/**
 * The migrations of the directory: the tables in `src/agents`, which are all that the library uses.
 * Applications and servers of different versions share these tables, so a migration here should only
 * add tables, or columns that may be null. One that does more must raise `oldestVersion`.
 */
export const DIRECTORY_MIGRATIONS: Migration[] = [
  async (tx) => runStatements(tx, directoryTables(vocabularyOf(tx.engine, await readNow(tx)))),
  (tx) =>
    runStatements(
      tx,
      `alter table agents add column "waitForFirstRun" integer;
      alter table agents add column "minRunMs" bigint;
      alter table agents add column keywords text;
      alter table agent_details add column ignored text;
      alter table agent_details add column "ignoredAt" bigint`,
    ),
];

export const DIRECTORY_VERSION = 'stillhere_directory_format';

export async function createDirectoryVersion(tx: Transaction): Promise<void> {
  await runStatements(
    tx,
    `create table ${DIRECTORY_VERSION} (version integer not null, "oldestVersion" integer not null);
    insert into ${DIRECTORY_VERSION} values (1, 1)`,
  );
  // An application and a server may connect as different roles, and both must read it.
  if (tx.engine.name === 'postgres')
    await runStatements(tx, `grant select on ${DIRECTORY_VERSION} to public`);
}
