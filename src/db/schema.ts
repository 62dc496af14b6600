import type { Generated } from 'kysely';
import type { Json } from './json.js';

/**
 * The tables. Each folder adds its own in its `tables.ts`, and is their only writer. Times are
 * milliseconds since 1970 by the database's clock, except those marked "steady" (see
 * `time/steady-time.ts`). Tables that a host application might also have carry a prefix.
 */
export interface Schema {
  stillhere_format: { version: number };
  /** Code that knows `oldestVersion` can use the directory's tables, even if it does not know `version`. */
  stillhere_directory_format: { version: number; oldestVersion: number };
  stillhere_outbox: OutboxTable;
  /** `turn` counts the batches that each has committed. */
  stillhere_outbox_consumers: { name: OutboxConsumer; turn: number };
}

export type OutboxConsumer = 'subscriptions' | 'rules';

/** An event that is not about one episode. */
export interface Notice {
  title: string;
  text: string;
  data: Record<string, string | number>;
  /** For a state that lasts until a later notice ends it. The topic says of what, such as `channel ch_1`. */
  standing?: { topic: string; isOver: boolean };
}

export interface OutboxTable {
  seq: Generated<number>;
  consumer: OutboxConsumer;
  event: string;
  /** Null for an event that concerns every project. */
  project: string | null;
  episodeSeq: number | null;
  agentId: string | null;
  notice: Json<Notice> | null;
  createdAt: number;
  failures: Generated<number>;
  /** Steady. */
  retryAt: number | null;
}
