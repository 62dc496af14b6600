import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Kysely } from 'kysely';
import { SECOND } from '../support/time.js';
import type { Engine } from './engine.js';
import type { Events } from './events.js';
import type { Schema } from './schema.js';

/** A database or one of its transactions. */
export interface Queries {
  readonly query: Kysely<Schema>;
  readonly engine: Engine;
}

/** Queries that must commit or fail together. */
export interface Transaction extends Queries {
  /** Emits the event on the database once the transaction has committed, and never if it fails. */
  readonly afterCommit: <Name extends keyof Events>(name: Name, ...args: Events[Name]) => void;
}

/** Who changes what. The project is null for a change to the instance itself. */
export interface Author<Project = string> {
  readonly project: Project;
  /** How the audit log names them. */
  readonly actor: string;
  /** Whether they are an instance admin, whose channels may reach private addresses. */
  readonly trusted: boolean;
}

/** What a command runs in, whether the API, a config file or the library calls it. */
export interface AuditedTransaction<Project = string> extends Transaction, Author<Project> {
  /** Adds an audit row in the author's name, which commits with the change. */
  readonly record: (action: string, target: string, details?: Record<string, unknown>) => void;
}

/** Keeps a statement's parameters within both engines' limits. */
export const ROWS_PER_STATEMENT = 1000;

/** The most old rows that one transaction removes, so that it never holds up heartbeats for long. */
export const PRUNE_BATCH_SIZE = 500;

const CONTENTION_PATIENCE_MS = 2 * SECOND;

export class Database implements Queries {
  readonly query: Kysely<Schema>;
  readonly events = new EventEmitter<Events>();

  constructor(readonly engine: Engine) {
    this.query = new Kysely({ dialect: engine.dialect });
  }

  /**
   * A transaction that survives a power cut. The work may run more than once, and must use only
   * the transaction it is given: SQLite has one connection, so any other query would wait forever.
   */
  async write<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    const { engine } = this;
    const emitter: EventEmitter = this.events;
    let emits: (() => void)[] = [];
    const afterCommit: Transaction['afterCommit'] = (name, ...args) => {
      emits.push(() => emitter.emit(name, ...args));
    };
    const result = await this.retrying(() => {
      emits = [];
      return this.query.transaction().execute((query) => work({ query, engine, afterCommit }));
    });
    for (const emit of emits) emit();
    return result;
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
