import { type Expression, type RawBuilder, sql } from 'kysely';
import type { Database } from '../db/database.js';
import { Batcher } from '../support/batcher.js';
import { indexBy } from '../support/collections.js';
import { SECOND } from '../support/time.js';
import { lockAgents } from './locks.js';

/** How far ahead of the clock a run of heartbeats within one millisecond can push `lastSeen`. */
export const MAX_LEAD_MS = SECOND;

/**
 * Always differs from the old value, since a change is what ends an episode. It follows the clock
 * back when that steps: a `lastSeen` left in the future would hide a death.
 */
export function nextLastSeen(now: Expression<number>): RawBuilder<number> {
  return sql`case when "lastSeen" - ${now} between 0 and ${sql.lit(MAX_LEAD_MS - 1)}
    then "lastSeen" + 1 else ${now} end`;
}

export interface StoredHeartbeat {
  key: number;
  timeoutMs: number | null;
  /** Not null while an episode is open, which makes this heartbeat a recovery. */
  downAt: number | null;
}

/** Group commit: heartbeats that arrive together share one statement. */
export class Heartbeats {
  readonly #db: Database;
  readonly #unlocked: Batcher<number, StoredHeartbeat>;
  readonly #locked: Batcher<number, StoredHeartbeat>;

  constructor(db: Database) {
    this.#db = db;
    this.#unlocked = new Batcher((keys) => this.#store(keys, db.engine.lockFreeRows));
    this.#locked = new Batcher((keys) => this.#store(keys, db.engine.lockRows));
  }

  /** Resolves after the commit, to undefined if the agent is gone. */
  async beat(key: number): Promise<StoredHeartbeat | undefined> {
    // A row that someone has locked waits in a batch of its own, and delays no other agent.
    return (await this.#unlocked.add(key)) ?? this.#locked.add(key);
  }

  /** Throws if heartbeats cannot be stored. It changes nothing. */
  async probe(): Promise<void> {
    const { query, engine } = this.#db;
    const anyAgent = query.selectFrom('agents').select('key').limit(1).modifyEnd(engine.lockFreeRows);
    await query
      .updateTable('agents')
      .set({ lastSeen: sql.ref('lastSeen') })
      .where(engine.isAmong('key', anyAgent))
      .execute();
  }

  /** Waits for the heartbeats so far, except those to locked rows, which no sweep can claim either. */
  settled(): Promise<void> {
    return this.#unlocked.settled();
  }

  async #store(keys: number[], lock: RawBuilder<unknown>): Promise<Map<number, StoredHeartbeat>> {
    const db = this.#db;
    const rows = await db.retrying(() =>
      db.query
        .updateTable('agents')
        .set({ lastSeen: nextLastSeen(db.engine.now()) })
        .where(db.engine.isAmong('key', lockAgents(db, keys, lock)))
        .returning(['key', 'timeoutMs', 'downAt'])
        .execute(),
    );
    return indexBy(rows, (row) => row.key);
  }
}
