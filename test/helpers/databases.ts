import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sql } from 'kysely';
import { inject, onTestFinished } from 'vitest';
import type { Queries } from '../../src/db/database.js';
import { lacks } from './programs/installed.js';
import { createDatabase, runSql } from './programs/postgres.js';

export type EngineName = 'sqlite' | 'postgres';

export const ENGINES: EngineName[] = lacks('initdb') ? ['sqlite'] : ['sqlite', 'postgres'];

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'stillhere-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The URL of an empty database that lasts for this test. */
export async function emptyDatabase(engine: EngineName) {
  if (engine === 'sqlite') return `sqlite:${join(temporaryFolder(), 'stillhere.db')}`;
  const { name, url } = await createDatabase(inject('postgresUrl'));
  onTestFinished(async () => {
    await runSql(inject('postgresUrl'), `drop database ${name} with (force)`);
  });
  return url;
}

/** Makes the database itself refuse some writes, until the returned function is called. */
export async function failWrites(db: Queries, operation: string, table: string, when = 'true') {
  const run = (text: string) => sql.raw(text).execute(db.query);
  const name = `fail_${table}`;
  const trigger = `create trigger ${name} before ${operation} on ${table} for each row when (${when})`;
  if (db.engine.name === 'sqlite') {
    await run(`${trigger} begin select raise(abort, 'injected failure'); end`);
    return () => run(`drop trigger ${name}`);
  }
  await run(
    `create function ${name}() returns trigger language plpgsql as $$ begin raise 'injected failure'; end $$`,
  );
  await run(`${trigger} execute function ${name}()`);
  return () => run(`drop function ${name} cascade`);
}
