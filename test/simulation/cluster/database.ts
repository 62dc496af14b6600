import Sqlite from 'better-sqlite3';
import { type CompiledQuery, type DatabaseConnection, type Driver, type QueryResult, sql } from 'kysely';
import { Database } from '../../../src/db/database.js';
import { sqliteEngine } from '../../../src/db/engines/sqlite.js';
import { Scheduler } from '../scheduler.js';

const SQLITE = sqliteEngine(':memory:');

/** Whoever is at the other end of a connection. A hook may wait, throw, or never come back. */
export interface Client {
  /** The way to the database. */
  travel?(): Promise<void>;
  /** Sees what a query returns. */
  read?(rows: unknown[]): void;
  /** Wraps a statement or a commit. */
  step?<Result>(text: string, parameters: readonly unknown[], run: () => Result): Result | Promise<Result>;
}

interface Prepared {
  statement: Sqlite.Statement<unknown[], unknown[]>;
  columns: string[] | undefined;
  /** Such as `delete agents`. */
  write: string | undefined;
}

const WRITE = /\b(insert|update|delete)(?: into| from)? "?(\w+)/;

/**
 * One SQLite database in memory. As with a file, one transaction or lone statement runs at a time. Preparing
 * statements is costly, so all runs share the connection, and each is rolled back at its end.
 */
export class SharedDatabase {
  /** Called after each commit, with the true time at which its transaction began, and what it wrote. */
  onCommit: (beganAt: number, writes: ReadonlySet<string>) => void = () => {};
  readonly #sqlite = new Sqlite();
  readonly #statements = new Map<string, Prepared>();
  readonly #writes = new Set<string>();
  #clock = new Scheduler();
  #turns: { client: Client; begin: () => void }[] = [];
  #inTransaction = false;

  constructor() {
    // Read when the statement runs, which may be long after it was built.
    this.#sqlite.function('simulated_now', () => BigInt(this.#clock.time));
  }

  /** Starts a run. The result undoes all that it did. */
  lendTo(clock: Scheduler) {
    this.#clock = clock;
    this.#sqlite.exec('begin');
    return () => {
      this.#sqlite.exec('rollback');
      this.#turns = [];
      this.#inTransaction = false;
      this.#writes.clear();
    };
  }

  connect(client: Client = {}) {
    const dialect = { ...SQLITE.dialect, createDriver: () => this.#driverFor(client) };
    return new Database({ ...SQLITE, dialect, now: () => sql`(select simulated_now())` });
  }

  /** What the database does when a client dies. */
  disconnect(client: Client) {
    const held = this.#turns[0]?.client === client;
    this.#turns = this.#turns.filter((turn) => turn.client !== client);
    if (!held) return;
    this.#rollBack();
    this.#turns[0]?.begin();
  }

  read<Row>(text: string): Row[] {
    return this.#run<Row>(text, []).rows;
  }

  #run<Row>(text: string, parameters: readonly unknown[]): QueryResult<Row> {
    const { statement, columns, write } = this.#statements.get(text) ?? this.#prepare(text);
    if (write) this.#writes.add(write);
    if (!columns) return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
    // JavaScript builds objects faster than the binding does.
    const rows = statement.all(parameters).map((values) => {
      const row: Record<string, unknown> = {};
      for (let at = 0; at < columns.length; at++) row[columns[at]] = values[at];
      return row;
    });
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- the caller knows its query's rows
    return { rows: rows as Row[] };
  }

  #prepare(text: string) {
    // SQLite plans a statement anew each time that a bare limit is bound.
    const statement = this.#sqlite.prepare<unknown[], unknown[]>(text.replaceAll('limit ?', 'limit ? + 0'));
    const columns = statement.reader
      ? statement
          .raw()
          .columns()
          .map(({ name }) => name)
      : undefined;
    const prepared = { statement, columns, write: WRITE.exec(text)?.slice(1).join(' ') };
    this.#statements.set(text, prepared);
    return prepared;
  }

  #committed(beganAt: number) {
    this.#inTransaction = false;
    if (this.#writes.size > 0) this.onCommit(beganAt, this.#writes);
    this.#writes.clear();
  }

  #rollBack() {
    if (this.#inTransaction) this.#sqlite.exec('rollback to work; release work');
    this.#inTransaction = false;
    this.#writes.clear();
  }

  #driverFor(client: Client): Driver {
    const step = client.step?.bind(client) ?? ((_text, _parameters, run) => run());
    let beganAt = 0;
    let latest = '';
    const connection: DatabaseConnection = {
      executeQuery: async <Row>({ sql: text, parameters }: CompiledQuery): Promise<QueryResult<Row>> => {
        latest = text;
        return step(text, parameters, () => {
          const result = this.#run<Row>(text, parameters);
          client.read?.(result.rows);
          if (!this.#inTransaction) this.#committed(this.#clock.now());
          return result;
        });
      },
      streamQuery() {
        throw new Error('Nothing streams.');
      },
    };
    return {
      init: async () => {},
      destroy: async () => {},
      acquireConnection: async () => {
        await client.travel?.();
        await new Promise<void>((begin) => {
          if (this.#turns.push({ client, begin }) === 1) begin();
        });
        return connection;
      },
      releaseConnection: async () => {
        if (this.#turns[0]?.client !== client) return;
        this.#turns.shift();
        this.#turns[0]?.begin();
      },
      beginTransaction: async () => {
        // It died just as its turn came.
        if (this.#turns[0]?.client !== client) return;
        beganAt = this.#clock.now();
        this.#inTransaction = true;
        this.#run('savepoint work', []);
      },
      commitTransaction: async () =>
        step(`commit after ${latest}`, [], () => {
          this.#run('release work', []);
          this.#committed(beganAt);
        }),
      rollbackTransaction: async () => {
        if (this.#turns[0]?.client === client) this.#rollBack();
      },
    };
  }
}
