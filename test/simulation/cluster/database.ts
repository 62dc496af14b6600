import Sqlite from 'better-sqlite3';
import { type CompiledQuery, type DatabaseConnection, type Driver, type QueryResult, sql } from 'kysely';
import { Database } from '../../../src/db/database.js';
import { sqliteEngine } from '../../../src/db/engines/sqlite.js';
import type { Scheduler } from '../scheduler.js';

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

/** One SQLite database in memory. As with a file, one transaction or lone statement runs at a time. */
export class SharedDatabase {
  /** Called after each commit, with the true time at which its transaction began. */
  onCommit: (beganAt: number) => void = () => {};
  readonly #sqlite: Sqlite.Database;
  readonly #clock: Scheduler;
  readonly #statements = new Map<string, Sqlite.Statement>();
  #turns: { client: Client; begin: () => void }[] = [];

  constructor(clock: Scheduler, image?: Buffer) {
    this.#clock = clock;
    this.#sqlite = new Sqlite(image);
    // Read when the statement runs, which may be long after it was built.
    this.#sqlite.function('simulated_now', () => BigInt(clock.time));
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
    return this.#prepare<Row>(text).all();
  }

  image() {
    return this.#sqlite.serialize();
  }

  close() {
    this.#sqlite.close();
  }

  #prepare<Row>(text: string): Sqlite.Statement<unknown[], Row> {
    const statement = this.#statements.get(text) ?? this.#sqlite.prepare(text);
    this.#statements.set(text, statement);
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- the caller knows its query's rows
    return statement as Sqlite.Statement<unknown[], Row>;
  }

  #rollBack() {
    if (this.#sqlite.inTransaction) this.#prepare('rollback').run();
  }

  #driverFor(client: Client): Driver {
    const step = client.step?.bind(client) ?? ((_text, _parameters, run) => run());
    let beganAt = 0;
    let latest = '';
    const connection: DatabaseConnection = {
      executeQuery: async <Row>({ sql: text, parameters }: CompiledQuery): Promise<QueryResult<Row>> => {
        latest = text;
        return step(text, parameters, () => {
          const statement = this.#prepare<Row>(text);
          if (!statement.reader)
            return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
          const rows = statement.all(parameters);
          client.read?.(rows);
          return { rows };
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
        this.#prepare('begin').run();
      },
      commitTransaction: async () =>
        step(`commit after ${latest}`, [], () => {
          this.#prepare('commit').run();
          this.onCommit(beganAt);
        }),
      rollbackTransaction: async () => {
        if (this.#turns[0]?.client === client) this.#rollBack();
      },
    };
  }
}
