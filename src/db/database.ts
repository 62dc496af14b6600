import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely } from 'kysely';
import { SECOND } from '../support/time.js';
import type { Engine } from './engine.js';
import type { Schema } from './schema.js';

/** A database or one of its transactions. */
export interface Queries {
  readonly query: Kysely<Schema>;
  readonly engine: Engine;
}

/** Queries that must commit or fail together. */
export interface Transaction extends Queries {
  readonly inTransaction: true;
}

const CONTENTION_PATIENCE_MS = 2 * SECOND;

export class Database implements Queries {
  readonly query: Kysely<Schema>;

  constructor(readonly engine: Engine) {
    this.query = new Kysely({ dialect: engine.dialect });
  }

  /**
   * A transaction that survives a power cut. The work may run more than once, and must use only
   * the transaction it is given: SQLite has one connection, so any other query would wait forever.
   */
  write<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    return this.retrying(() =>
      this.query.transaction().execute((query) => work({ query, engine: this.engine, inTransaction: true })),
    );
  }

  /** Repeats work that met a lock or a deadlock. */
  async retrying<Result>(work: () => Promise<Result>): Promise<Result> {
    const giveUpAt = performance.now() + CONTENTION_PATIENCE_MS;
    for (let attempt = 1; ; attempt++) {
      try {
        return await work();
      } catch (error) {
        if (!this.engine.isContention(error) || performance.now() > giveUpAt) throw error;
        await sleep(Math.random() * Math.min(50, 2 ** attempt));
      }
    }
  }

  close(): Promise<void> {
    return this.query.destroy();
  }
}

export async function readNow({ query, engine }: Queries): Promise<number> {
  const { now } = await query.selectNoFrom(engine.now().as('now')).executeTakeFirstOrThrow();
  return now;
}
