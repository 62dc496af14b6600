import { readNow } from '../database.js';
import { directoryTables } from './1-create-schema/directory.js';
import { vocabularyOf } from './1-create-schema/vocabulary.js';
import type { Migration } from './migration.js';
import { createTables, tableNames } from './migration.js';

/**
 * The migrations of the directory: the tables in `src/agents`, which are all that the library uses.
 * Applications and servers of different versions share these tables, so a migration here should only
 * add tables, or columns that may be null. One that does more must raise `oldestVersion`.
 */
export const DIRECTORY_MIGRATIONS: Migration[] = [
  async (tx) => {
    // Format 1 has these tables already, and lacks only their version.
    if (!(await tableNames(tx)).includes('stillhere_format'))
      await createTables(tx, directoryTables(vocabularyOf(tx.engine, await readNow(tx))));
    await createTables(
      tx,
      `create table stillhere_directory_format (version integer not null, "oldestVersion" integer not null);
      insert into stillhere_directory_format values (1, 1)`,
    );
  },
];
