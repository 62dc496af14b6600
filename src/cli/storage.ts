import { existsSync, writeFileSync } from 'node:fs';
import { Database } from '../db/database.js';
import { tableNames } from '../db/migrations/migration.js';
import { engineFor, openDatabase } from '../db/open.js';
import { codeOf, messageOf, Refusal } from '../support/errors.js';
import { Keyring } from '../support/keyring.js';
import { DataFolder } from './data-folder.js';
import type { StorageSettings } from './settings.js';

export interface Storage {
  db: Database;
  keyring: Keyring;
}

export function sqlitePathOf({ databaseUrl }: StorageSettings): string | undefined {
  return /^sqlite:(.+)$/s.exec(databaseUrl)?.[1];
}

/** Makes what a first start needs. */
export function createStorage(settings: StorageSettings): void {
  const folder = new DataFolder(settings.dataDir);
  const sqlitePath = sqlitePathOf(settings);
  if (!settings.secret) folder.ensure('secret');
  if (sqlitePath && !existsSync(sqlitePath)) {
    folder.create();
    // SQLite gives its journal the permissions of this file.
    writeFileSync(sqlitePath, '', { flag: 'a', mode: 0o600 });
  }
}

function keyringOf({ dataDir, secret, previousSecrets }: StorageSettings): Keyring {
  const [current, ...previous] = secret ? [secret] : new DataFolder(dataDir).read('secret');
  if (current) return new Keyring(current, [...previous, ...previousSecrets]);
  throw new Refusal('invalid', `STILLHERE_SECRET: is not set, and there is no secret in ${dataDir}`);
}

export interface Opening {
  /** Sets up an empty database. Otherwise one is refused, since it is most likely the wrong one. */
  mayBeEmpty?: boolean;
  /** The setting or option that gave the URL. */
  urlName?: string;
}

async function holdsData(databaseUrl: string): Promise<boolean> {
  const db = new Database(await engineFor(databaseUrl));
  try {
    return (await db.retrying(() => tableNames(db))).includes('stillhere_projects');
  } finally {
    await db.close();
  }
}

export async function openStorage(
  settings: StorageSettings,
  { mayBeEmpty = false, urlName = 'STILLHERE_DATABASE_URL' }: Opening = {},
): Promise<Storage> {
  const sqlitePath = sqlitePathOf(settings);
  if (sqlitePath && !existsSync(sqlitePath)) {
    throw new Refusal(
      'not_found',
      `There is no database in ${settings.dataDir}. Set STILLHERE_DATA_DIR or STILLHERE_DATABASE_URL.`,
    );
  }
  const keyring = keyringOf(settings);
  try {
    if (!mayBeEmpty && !(await holdsData(settings.databaseUrl)))
      throw new Refusal(
        'not_found',
        `${sqlitePath ?? `The database of ${urlName}`} holds no Stillhere data. Is it the one that the server uses?`,
      );
    return { db: await openDatabase(await engineFor(settings.databaseUrl)), keyring };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const source = sqlitePath ? `STILLHERE_DATA_DIR: cannot open ${sqlitePath}` : urlName;
    // PostgreSQL's codes for a schema that the role may not create tables in, and for no schema at all.
    const advice = ['42501', '3F000'].includes(codeOf(error) ?? '')
      ? '. Give the role a schema of its own name: CREATE SCHEMA AUTHORIZATION <role>.'
      : '';
    throw new Refusal('unavailable', `${source}: ${messageOf(error)}${advice}`);
  }
}

/** For commands that work on the database itself, whether or not a server is running. */
export async function withStorage<Result>(
  settings: StorageSettings,
  work: (storage: Storage) => Promise<Result>,
  opening?: Opening,
): Promise<Result> {
  const storage = await openStorage(settings, opening);
  try {
    return await work(storage);
  } finally {
    await storage.db.close();
  }
}
