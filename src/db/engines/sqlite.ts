import Sqlite from 'better-sqlite3';
import {
  type CompiledQuery,
  type DatabaseConnection,
  type Driver,
  type QueryResult,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
  sql,
} from 'kysely';
import { LRUCache } from 'lru-cache';
import { pluck } from '../../support/collections.js';
import { codeOf } from '../../support/errors.js';
import type { Engine } from '../engine.js';

const MAX_CACHED_STATEMENTS = 300;

interface Prepared {
  statement: Sqlite.Statement<unknown[], unknown[]>;
  /** The names of the columns that it last returned. */
  columns: string[];
}

/**
 * One connection, used in turns. Unlike Kysely's own driver it reuses prepared statements, takes
 * the write lock when a transaction begins, and syncs transactions, but not heartbeats, to disk.
 */
class SqliteDriver implements Driver, DatabaseConnection {
  readonly #database: Sqlite.Database;
  readonly #statements = new LRUCache<string, Prepared>({
    max: MAX_CACHED_STATEMENTS,
    memoMethod: (text) => ({ statement: this.#database.prepare(text), columns: [] }),
  });
  #turn: Promise<void> = Promise.resolve();
  #endTurn: (() => void) | undefined;

  constructor(path: string) {
    // Waiting for another process's lock blocks the event loop, so waits are short and retried.
    this.#database = new Sqlite(path, { timeout: 5 });
  }

  async init(): Promise<void> {
    // A heartbeat rewrites a whole page, so small pages make it cheaper. This affects only a new file.
    this.#database.exec('pragma page_size = 1024; pragma wal_autocheckpoint = 8000');
    this.#database.exec('pragma journal_mode = wal; pragma synchronous = normal; pragma foreign_keys = on');
  }

  async acquireConnection(): Promise<DatabaseConnection> {
    const previous = this.#turn;
    let endTurn: (() => void) | undefined;
    this.#turn = new Promise((resolve) => {
      endTurn = resolve;
    });
    await previous;
    this.#endTurn = endTurn;
    return this;
  }

  async releaseConnection(): Promise<void> {
    this.#endTurn?.();
  }

  async beginTransaction(): Promise<void> {
    this.#database.exec('pragma synchronous = full');
    try {
      this.#database.exec('begin immediate');
    } catch (error) {
      await this.rollbackTransaction();
      throw error;
    }
  }

  async commitTransaction(): Promise<void> {
    this.#database.exec('commit; pragma synchronous = normal');
  }

  async rollbackTransaction(): Promise<void> {
    // A full disk rolls the transaction back by itself.
    if (this.#database.inTransaction) this.#database.exec('rollback');
    this.#database.exec('pragma synchronous = normal');
  }

  async destroy(): Promise<void> {
    await this.acquireConnection();
    this.#database.close();
    await this.releaseConnection();
  }

  async executeQuery<Row>(query: CompiledQuery): Promise<QueryResult<Row>> {
    const prepared = this.#statements.memo(query.sql);
    const { statement } = prepared;
    if (!statement.reader)
      return { rows: [], numAffectedRows: BigInt(statement.run(query.parameters).changes) };
    const arrays = statement.raw().all(query.parameters);
    // A newer version in another process can add a column, which `select *` then returns too.
    if (arrays[0] && arrays[0].length !== prepared.columns.length)
      prepared.columns = pluck(statement.columns(), 'name');
    const { columns } = prepared;
    // JavaScript builds objects faster than the binding does.
    const rows = arrays.map((values) => {
      const row: Record<string, unknown> = {};
      for (let at = 0; at < columns.length; at++) row[columns[at] ?? ''] = values[at];
      return row;
    });
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Kysely types the rows from the query
    return { rows: rows as Row[] };
  }

  streamQuery(): never {
    throw new Error('Read in pages instead: a stream would hold the only connection.');
  }
}

/** The driver gives out turns itself, so that closing waits for them. Kysely would otherwise add a second queue. */
class UnqueuedAdapter extends SqliteAdapter {
  override get supportsMultipleConnections(): boolean {
    return true;
  }
}

export function sqliteEngine(path: string): Engine {
  const driver = new SqliteDriver(path);
  return {
    name: 'sqlite',
    dialect: {
      createDriver: () => driver,
      createAdapter: () => new UnqueuedAdapter(),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createIntrospector: (db) => new SqliteIntrospector(db),
    },
    now: () => sql`(select cast(round(unixepoch('subsec') * 1000) as integer))`,
    isAnyOf: (column, values) =>
      sql`${sql.ref(column)} in (select value from json_each(${JSON.stringify(values)}))`,
    isAmong: (column, subquery) => sql`${sql.ref(column)} in ${subquery}`,
    table(columns) {
      const arrays = Object.values(columns);
      const rows = arrays[0]?.map((_value, row) => arrays.map((values) => values[row]));
      const fields = Object.keys(columns).map((name, at) => sql`value ->> ${sql.lit(at)} as ${sql.id(name)}`);
      return sql`(select ${sql.join(fields)} from json_each(${JSON.stringify(rows)}))`;
    },
    longStatement: (text) => sql.raw(text),
    lockRows: sql``,
    lockFreeRows: sql``,
    hasRowLocks: false,
    lockSchema: sql`select 1`,
    tableNames: sql`select name from sqlite_schema where type = 'table'`,
    ddl: {
      serialKey: 'integer primary key autoincrement',
      numberKey: 'integer primary key',
      sortedText: 'text',
      keyedTable: 'without rowid',
      hotTable: '',
    },
    isContention: (error) => /^SQLITE_(BUSY|LOCKED)/.test(codeOf(error) ?? ''),
    isDuplicate: (error) => /^SQLITE_CONSTRAINT_(UNIQUE|PRIMARYKEY)/.test(codeOf(error) ?? ''),
    isOutage: (error) => /^SQLITE_(BUSY|LOCKED|FULL|IOERR|READONLY|CANTOPEN|NOMEM)/.test(codeOf(error) ?? ''),
  };
}
