import type Sqlite from 'better-sqlite3';
import { sql } from 'kysely';
import { Refusal } from '../../support/errors.js';
import type { Transaction } from '../database.js';
import { DIRECTORY } from '../migrate.js';
import { DIRECTORY_VERSION } from '../migrations/directory.js';

const BATCH_SIZE = 2000;

async function requireUnused(tx: Transaction): Promise<void> {
  const head = await tx.query
    .selectFrom('stillhere_audit_head')
    .select('seq')
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirst();
  const agent = await tx.query.selectFrom('agents').select('key').limit(1).executeTakeFirst();
  if (head?.seq !== 0 || agent) {
    throw new Refusal('conflict', 'The PostgreSQL database already holds Stillhere data. Give an empty one.');
  }
}

/** Columns that a newer library added to the file would have no place in the copy. */
async function matchDirectoryVersion(source: Sqlite.Database, tx: Transaction): Promise<void> {
  const version = source.prepare(`select version from ${DIRECTORY_VERSION}`).pluck().get();
  if (version !== DIRECTORY.migrations.length)
    throw new Refusal('conflict', 'A newer library has used this database. Upgrade Stillhere first.');
  await DIRECTORY.writeVersion(tx, version);
}

/** Fills an unused PostgreSQL schema from a SQLite file of the same format, and gives the number of rows. */
export async function copyToPostgres(
  source: Sqlite.Database,
  tx: Transaction,
  onProgress: (table: string, rows: number) => void,
): Promise<number> {
  await requireUnused(tx);
  // In order of creation, which puts each table after those it refers to.
  const tables = source
    .prepare<[], string>(
      `select name from sqlite_schema where type = 'table' and (name glob 'agent*' or name glob 'stillhere_*') order by rowid`,
    )
    .pluck()
    .all();
  if (tables.includes(DIRECTORY_VERSION)) await matchDirectoryVersion(source, tx);
  for (const table of tables.toReversed()) await sql`delete from ${sql.id(table)}`.execute(tx.query);

  let copied = 0;
  for (const table of tables) {
    const batch: unknown[] = [];
    const flush = async (): Promise<void> => {
      const rows = sql`json_populate_recordset(null::${sql.id(table)}, ${JSON.stringify(batch.splice(0))})`;
      const { numAffectedRows } = await sql`insert into ${sql.id(table)} select * from ${rows}`.execute(
        tx.query,
      );
      copied += Number(numAffectedRows);
      onProgress(table, copied);
    };
    for (const row of source.prepare(`select * from "${table}"`).iterate()) {
      if (batch.push(row) === BATCH_SIZE) await flush();
    }
    await flush();
  }

  // Counters go on from where they were, so that a removed agent's key is still never reused.
  const counters = source.prepare<[], { name: string; seq: number; column: string }>(
    `select counter.name, seq, info.name as "column" from sqlite_sequence as counter, pragma_table_info(counter.name) as info where pk`,
  );
  for (const { name, seq, column } of counters.all()) {
    if (seq > 0 && tables.includes(name))
      await sql`select setval(pg_get_serial_sequence(${name}, ${column}), ${seq})`.execute(tx.query);
  }
  return copied;
}
