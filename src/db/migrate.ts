import { Refusal } from '../support/errors.js';
import type { Database, Queries } from './database.js';
import { DIRECTORY_MIGRATIONS } from './migrations/directory.js';
import type { Migration } from './migrations/migration.js';
import { tableNames } from './migrations/migration.js';
import { SERVER_MIGRATIONS } from './migrations/server.js';

/** A set of tables that has its own version and its own migrations. */
export interface Track {
  name: string;
  migrations: Migration[];
  versionTable: 'stillhere_format' | 'stillhere_directory_format';
}

export const DIRECTORY: Track = {
  name: 'directory format',
  migrations: DIRECTORY_MIGRATIONS,
  versionTable: 'stillhere_directory_format',
};
const SERVER: Track = {
  name: 'format',
  migrations: SERVER_MIGRATIONS,
  versionTable: 'stillhere_format',
};

/** Throws if the tables are too new for this code to use. */
async function missingMigrations(
  db: Queries,
  { name, migrations, versionTable }: Track,
): Promise<Migration[]> {
  if (!(await tableNames(db)).includes(versionTable)) return migrations;
  const stored: { version: number; oldestVersion?: number } = await db.query
    .selectFrom(versionTable)
    .selectAll()
    .executeTakeFirstOrThrow();
  if ((stored.oldestVersion ?? stored.version) > migrations.length) {
    throw new Refusal(
      'conflict',
      `This database was written by a newer version of Stillhere (${name} ${stored.version}; this version reads ` +
        `up to ${migrations.length}). Upgrade Stillhere.`,
    );
  }
  return migrations.slice(stored.version);
}

/** Migrates in one transaction, so that a kill leaves nothing half done and only one of several replicas does the work. */
export async function migrate(db: Database, tracks = [SERVER, DIRECTORY]): Promise<void> {
  const missing = await db.retrying(() => Promise.all(tracks.map((track) => missingMigrations(db, track))));
  if (missing.flat().length === 0) return;
  await db.write(async (tx) => {
    await tx.engine.lockSchema.execute(tx.query);
    for (const track of tracks) {
      const migrations = await missingMigrations(tx, track);
      if (migrations.length === 0) continue;
      for (const migration of migrations) await migration(tx);
      await tx.query.updateTable(track.versionTable).set({ version: track.migrations.length }).execute();
    }
  });
}
