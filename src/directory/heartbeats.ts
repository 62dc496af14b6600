import { type Expression, type RawBuilder, sql } from 'kysely';
import type { Database } from '../db/database.js';
import { Batcher } from '../support/batcher.js';
import { indexBy } from '../support/collections.js';
import { SECOND } from '../support/time.js';
import { LOCKED, lockAgents, onceUnlocked, stillExisting } from './locks.js';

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
  readonly #batcher = new Batcher((keys: number[]) => this.#store(keys));

  constructor(db: Database) {
    this.#db = db;
  }

  /** Resolves after the commit, to undefined if the agent is gone. */
  async beat(key: number): Promise<StoredHeartbeat | undefined> {
    const stored = await this.#batcher.add(key);
    return stored === LOCKED ? onceUnlocked(() => this.#batcher.add(key)) : stored;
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

  /** Waits for the heartbeats so far, except those to locked rows. */
  settled(): Promise<void> {
    return this.#batcher.settled();
  }

  async #store(keys: number[]): Promise<Map<number, StoredHeartbeat | typeof LOCKED>> {
    const db = this.#db;
    const rows = await db.retrying(() =>
      db.query
        .updateTable('agents')
        .set({ lastSeen: nextLastSeen(db.engine.now()) })
        .where(db.engine.isAmong('key', lockAgents(db, keys, db.engine.lockFreeRows)))
        .returning(['key', 'timeoutMs', 'downAt'])
        .execute(),
    );
    const results: Map<number, StoredHeartbeat | typeof LOCKED> = indexBy(rows, (row) => row.key);
    for (const key of await stillExisting(
      db,
      keys.filter((each) => !results.has(each)),
    ))
      results.set(key, LOCKED);
    return results;
  }
}
