import { type RawBuilder, sql } from 'kysely';
import type { Queries } from '../db/database.js';
import { yieldToIo } from '../support/async/clock.js';

const SLICE = 10_000;

/** Conditions that together cover every agent, with a pause after each so that heartbeats are not held up. */
export async function* keySlices(db: Queries): AsyncGenerator<RawBuilder<boolean>> {
  for (let from = 0; ; from += SLICE) {
    // Keys are never reused, so after much churn most of their range is empty.
    const next = await db.query
      .selectFrom('agents')
      .select('key')
      .where('key', '>=', from)
      .orderBy('key')
      .limit(1)
      .executeTakeFirst();
    if (!next) return;
    from = next.key;
    yield sql`(agents.key >= ${from} and agents.key < ${from + SLICE})`;
    await yieldToIo();
  }
}
