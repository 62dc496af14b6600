import { Refusal } from '../support/errors.js';
import type { Database, Queries, Transaction } from './database.js';
import { createDirectoryVersion, DIRECTORY_MIGRATIONS, DIRECTORY_VERSION } from './migrations/directory.js';
import type { Migration } from './migrations/migration.js';
import { tableNames } from './migrations/migration.js';
import { SERVER_MIGRATIONS } from './migrations/server.js';

/** A set of tables that has its own version and its own migrations. */
export interface Track {
  name: string;
  migrations: Migration[];
  /** Undefined if the tables do not exist yet. */
  readVersion(
    db: Queries,
    tables: string[],
  ): Promise<{ version: number; oldestVersion?: number } | undefined>;
  writeVersion(tx: Transaction, version: number): Promise<unknown>;
}

const SERVER: Track = {
  name: 'format',
  migrations: SERVER_MIGRATIONS,
  readVersion: async ({ query }, tables) =>
    tables.includes('stillhere_format')
      ? query.selectFrom('stillhere_format').selectAll().executeTakeFirstOrThrow()
      : undefined,
  writeVersion: ({ query }, version) => query.updateTable('stillhere_format').set({ version }).execute(),
};

export const DIRECTORY: Track = {
  name: 'directory format',
  migrations: DIRECTORY_MIGRATIONS,
  async readVersion({ query }, tables) {
    if (tables.includes(DIRECTORY_VERSION))
      return query.selectFrom(DIRECTORY_VERSION).selectAll().executeTakeFirstOrThrow();
    // Format 1 includes the directory's first version, and has no table that says so.
    return tables.includes('stillhere_format') ? { version: 1 } : undefined;
  },
  async writeVersion(tx, version) {
    if (!(await tableNames(tx)).includes(DIRECTORY_VERSION)) await createDirectoryVersion(tx);
    await tx.query.updateTable(DIRECTORY_VERSION).set({ version }).execute();
  },
};

/** Throws if the tables are too new for this code to use. */
async function missingMigrations(db: Queries, track: Track): Promise<Migration[]> {
  const { version = 0, oldestVersion = version } = (await track.readVersion(db, await tableNames(db))) ?? {};
  if (oldestVersion <= track.migrations.length) return track.migrations.slice(version);
  throw new Refusal(
    'conflict',
    `This database was written by a newer version of Stillhere (${track.name} ${version}; this version reads ` +
      `up to ${track.migrations.length}). Upgrade Stillhere.`,
  );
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
      await track.writeVersion(tx, track.migrations.length);
    }
  });
}
