import { writeFileSync } from 'node:fs';
import Sqlite from 'better-sqlite3';
import { codeOf, messageOf, Refusal } from '../../support/errors.js';

/** Runs the work while no other process has the database open. */
export async function withExclusiveFile<Result>(
  path: string,
  work: (file: Sqlite.Database) => Promise<Result>,
): Promise<Result> {
  const file = new Sqlite(path, { fileMustExist: true, timeout: 0 });
  try {
    file.exec('pragma locking_mode = exclusive; begin exclusive; commit');
    return await work(file);
  } catch (error) {
    if (codeOf(error) !== 'SQLITE_BUSY') throw error;
    throw new Refusal('conflict', `${path} is in use. Stop the server first.`);
  } finally {
    file.close();
  }
}

/** Copies one consistent state of a Stillhere database to a new, owner-only file. Writers are not held up. */
export function snapshot(source: string, target: string): void {
  let file: Sqlite.Database | undefined;
  try {
    file = new Sqlite(source, { fileMustExist: true });
    file.prepare('select id from stillhere_projects').get();
    writeFileSync(target, '', { flag: 'wx', mode: 0o600 });
    file.pragma('synchronous = full');
    file.prepare('vacuum into ?').run(target);
  } catch (error) {
    const foreign = /no such table|not a database/.test(messageOf(error));
    throw new Refusal(
      'invalid',
      foreign ? `${source} is not a Stillhere database.` : `Cannot copy ${source}: ${messageOf(error)}`,
    );
  } finally {
    file?.close();
  }
}
