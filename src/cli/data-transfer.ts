import { randomBytes } from 'node:crypto';
import { existsSync, renameSync, rmSync } from 'node:fs';
import { AuditLog } from '../audit/log.js';
import { verifyAudit } from '../audit/verify.js';
import { copyToPostgres } from '../db/engines/copy-to-postgres.js';
import { snapshot, withExclusiveFile } from '../db/engines/sqlite-file.js';
import { forgetStaleNews } from '../runtime/restore.js';
import { codeOf, Refusal } from '../support/errors.js';
import { describeIssues } from '../support/fields.js';
import { DataFolder } from './data-folder.js';
import type { Environment } from './environment.js';
import { print, showProgress } from './output.js';
import { PostgresUrl, type StorageSettings, sqliteUrlIn, storageSettings } from './settings.js';
import { sqlitePathOf, withStorage } from './storage.js';

const SQLITE_SUFFIXES = ['', '-wal', '-shm'];

function requireSqlite(settings: StorageSettings, instead: string): string {
  const path = sqlitePathOf(settings);
  if (!path)
    throw new Refusal(
      'invalid',
      `STILLHERE_DATABASE_URL is set, and this command is for SQLite. Use ${instead}.`,
    );
  return path;
}

/** Builds a file beside the target and moves it there only when whole. */
async function publish(target: string, build: (draft: string) => Promise<void> | void): Promise<void> {
  const draft = `${target}.${randomBytes(4).toString('hex')}`;
  try {
    await build(draft);
    renameSync(draft, target);
  } finally {
    for (const suffix of SQLITE_SUFFIXES) rmSync(draft + suffix, { force: true });
  }
}

export async function backup(env: Environment, target: string): Promise<void> {
  const path = requireSqlite(storageSettings(env), 'pg_dump');
  if (existsSync(target)) throw new Refusal('conflict', `${target} exists. Choose a new name.`);
  showProgress('Copying');
  await publish(target, (draft) => snapshot(path, draft));
  showProgress('');
  print(`Wrote ${target}. It does not hold the secret, which a restore needs as well.`);
}

function prepareRestored(settings: StorageSettings): Promise<void> {
  return withStorage(settings, ({ db, keyring }) =>
    db.write((tx) => forgetStaleNews(tx, new AuditLog(keyring), 'local-admin')),
  );
}

/** For a database that PostgreSQL's own tools have brought back. */
export async function restoreInPlace(env: Environment): Promise<void> {
  const settings = storageSettings(env);
  if (sqlitePathOf(settings))
    throw new Refusal('invalid', 'file: name the backup to restore. Only PostgreSQL needs none.');
  await prepareRestored(settings);
  print('The restored database is ready. Start the server.');
}

export async function restore(env: Environment, source: string): Promise<void> {
  const settings = storageSettings(env);
  const path = requireSqlite(settings, 'pg_restore, and then "stillhere restore" with no file');
  const replaced = existsSync(path)
    ? `${path}.replaced-${new Date().toISOString().replaceAll(':', '')}`
    : undefined;
  const folder = new DataFolder(settings.dataDir);
  folder.create();
  await publish(path, async (draft) => {
    showProgress('Copying');
    snapshot(source, draft);
    await prepareRestored({ ...settings, databaseUrl: `sqlite:${draft}` });
    folder.giveToOwner(draft);
    showProgress('');
    if (!replaced) {
      // A journal left by the lost database would be replayed into this one.
      for (const suffix of SQLITE_SUFFIXES) rmSync(path + suffix, { force: true });
      return;
    }
    await withExclusiveFile(path, async () => {}).catch((error: unknown) => {
      // A damaged database is the usual reason for a restore.
      if (!/^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error) ?? '')) throw error;
    });
    for (const suffix of SQLITE_SUFFIXES)
      if (existsSync(path + suffix)) renameSync(path + suffix, replaced + suffix);
  });
  print(`Restored ${source}. Every agent that was up starts afresh when the server does.`);
  if (replaced) print(`The database that it replaced is ${replaced}.`);
}

export async function migrateData(env: Environment, to?: string): Promise<void> {
  const fault = to === undefined ? undefined : PostgresUrl.safeParse(to).error;
  if (fault) throw new Refusal('invalid', describeIssues(fault, '--to'));
  const target = storageSettings(
    to === undefined ? env : { ...env, STILLHERE_DATABASE_URL: to, STILLHERE_DATABASE_URL_FILE: undefined },
  );
  if (sqlitePathOf(target))
    throw new Refusal(
      'invalid',
      'Name the PostgreSQL database to fill, with --to or STILLHERE_DATABASE_URL.',
    );
  const source = { ...target, databaseUrl: sqliteUrlIn(target.dataDir) };
  const path = requireSqlite(source, 'pg_dump');
  // Opening it brings it to this version's format.
  await withStorage(source, ({ db, keyring }) => new AuditLog(keyring).checkSecret(db));
  await withStorage(
    target,
    async ({ db, keyring }) => {
      const rows = await withExclusiveFile(path, (file) =>
        db.write((tx) =>
          copyToPostgres(file, tx, (table, copied) => showProgress(`Copied ${copied} rows (${table})`)),
        ),
      );
      showProgress('Verifying the audit log');
      const audit = await verifyAudit(db, keyring);
      showProgress('');
      print(
        `Copied ${rows} rows. The audit log ${audit.ok ? 'verifies' : `does not verify, from row ${audit.firstBadRow}`}.`,
      );
    },
    { mayBeEmpty: true, urlName: to && '--to' },
  );
  print(`Start the server with this STILLHERE_DATABASE_URL and the same secret. ${path} is unchanged.`);
}
