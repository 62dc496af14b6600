import {
  CompiledQuery,
  type DatabaseConnection,
  type Driver,
  PostgresAdapter,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryResult,
  sql,
} from 'kysely';
import { type Pool, type PoolClient, types as pgTypes, type QueryResultRow } from 'pg';
import { codeOf } from '../../support/errors.js';
import { HOUR, SECOND } from '../../support/time.js';
import type { Engine } from '../engine.js';
import { type Connections, connectionsTo, explainFailure } from './postgres-pool.js';

/** A half-open connection never answers, so only the client can give up on it. */
const QUERY_TIMEOUT_MS = 10 * SECOND;
/** Starts a statement that may take longer. */
const PATIENT = '/* patient */ ';

/**
 * The timeout frees the locks of a replica that froze in a transaction. It is set for each transaction, because a
 * session's settings do not survive PgBouncer and the pool may be the caller's. JIT is off because compiling a
 * query over a large fleet takes longer than running it. Plans are discarded because a connection keeps the plan of
 * each foreign key's check, and one made while the table was small reads the whole table for every row of a storm.
 */
const BEGIN = CompiledQuery.raw(
  "begin isolation level read committed; set local idle_in_transaction_session_timeout = '5s'; set local lock_timeout = '8s'; set local jit = off; discard plans",
);

const { INT2, INT4, INT8, FLOAT8, NUMERIC } = pgTypes.builtins;
const NUMBER_TYPES = new Set<number>([INT2, INT4, INT8, FLOAT8, NUMERIC]);

/** Per query, so that the host application's own parsers are neither used nor changed. */
const types = { getTypeParser: (oid: number) => (NUMBER_TYPES.has(oid) ? Number : String) };

class ConnectionLost extends Error {
  override readonly name = 'ConnectionLost';

  constructor(cause: unknown) {
    super(`PostgreSQL cannot be reached: ${explainFailure(cause)}`);
  }
}

/** Failures of the connection, shutdowns, and the timeouts that end a session. */
const SESSION_ENDED = /^(08|57P|25P0[34])/;

/** Whether the server refused one statement and still listens. It goes by SQLSTATE, since the severity is translated. */
function isOfStatement(error: unknown): boolean {
  return error instanceof Error && 'severity' in error && !SESSION_ENDED.test(codeOf(error) ?? '');
}

class PostgresConnection implements DatabaseConnection {
  readonly #client: PoolClient;
  #lost = false;
  readonly #onError = (): void => {
    this.#lost = true;
  };

  constructor(client: PoolClient) {
    this.#client = client;
    // Without a listener, a connection that breaks between two queries ends the process.
    client.on('error', this.#onError);
  }

  async executeQuery<Row>(query: CompiledQuery): Promise<QueryResult<Row>> {
    const timeoutMs = query.sql.startsWith(PATIENT) ? HOUR : QUERY_TIMEOUT_MS;
    const config = { text: query.sql, values: [...query.parameters], types, query_timeout: timeoutMs };
    try {
      const { rows, rowCount } = await this.#client.query<Row & QueryResultRow>(config);
      return { rows: rows ?? [], numAffectedRows: BigInt(rowCount ?? 0) };
    } catch (error) {
      if (isOfStatement(error)) throw error;
      this.#lost = true;
      throw new ConnectionLost(error);
    }
  }

  streamQuery(): never {
    throw new Error('Read in pages instead: a cursor would hold a transaction open.');
  }

  async rollback(): Promise<void> {
    if (!this.#lost) await this.executeQuery(CompiledQuery.raw('rollback'));
  }

  release(): void {
    if (!this.#lost) this.#client.off('error', this.#onError);
    this.#client.release(this.#lost);
  }
}

function createDriver(pool: Connections, ownsPool: boolean): Driver {
  return {
    async init() {},
    async acquireConnection() {
      try {
        return new PostgresConnection(await pool.connect());
      } catch (error) {
        throw new ConnectionLost(error);
      }
    },
    async beginTransaction(connection) {
      await connection.executeQuery(BEGIN);
    },
    async commitTransaction(connection) {
      await connection.executeQuery(CompiledQuery.raw('commit'));
    },
    rollbackTransaction: (connection: PostgresConnection) => connection.rollback(),
    releaseConnection: async (connection: PostgresConnection) => connection.release(),
    async destroy() {
      if (ownsPool) await pool.end();
    },
  };
}

/** Connection failures, exhausted resources, shutdowns, I/O errors and a read-only standby. */
const OUTAGE_CODES = /^(08|53|57|58|25006|25P03|55P03|40)/;

export function postgresEngine(source: string | Pool): Engine {
  const driver =
    typeof source === 'string' ? createDriver(connectionsTo(source), true) : createDriver(source, false);
  return {
    name: 'postgres',
    dialect: {
      createDriver: () => driver,
      createAdapter: () => new PostgresAdapter(),
      createQueryCompiler: () => new PostgresQueryCompiler(),
      createIntrospector: (db) => new PostgresIntrospector(db),
    },
    now: () => sql`floor(date_part('epoch', clock_timestamp()) * 1000)::bigint`,
    isAnyOf: (column, values) => sql`${sql.ref(column)} = any(${values})`,
    isAmong: (column, subquery) => sql`${sql.ref(column)} = any(array${subquery})`,
    table(columns) {
      const fields = Object.entries(columns).map(([name, values]) => {
        const type = sql.raw(typeof values[0] === 'number' ? 'bigint' : 'text');
        return sql`unnest(${values}::${type}[]) as ${sql.id(name)}`;
      });
      return sql`(select ${sql.join(fields)})`;
    },
    longStatement: (text) => sql.raw(PATIENT + text),
    lockRows: sql`for no key update`,
    lockFreeRows: sql`for no key update skip locked`,
    hasRowLocks: true,
    lockSchema: sql`select pg_advisory_xact_lock(hashtext('stillhere migrations'))`,
    tableNames: sql`select tablename as name from pg_tables where schemaname = current_schema()`,
    ddl: {
      serialKey: 'bigint generated by default as identity primary key',
      numberKey: 'bigint primary key',
      sortedText: 'text collate "C"',
      keyedTable: '',
      // Free space in each page lets a heartbeat rewrite its row without touching any index.
      hotTable: 'with (fillfactor = 50)',
    },
    isContention: (error) => ['40001', '40P01'].includes(codeOf(error) ?? ''),
    isDuplicate: (error) => codeOf(error) === '23505',
    isOutage: (error) => error instanceof ConnectionLost || OUTAGE_CODES.test(codeOf(error) ?? ''),
  };
}
