import { setTimeout as sleep } from 'node:timers/promises';
import type { RawBuilder, SelectQueryBuilder, SqlBool } from 'kysely';
import type { Queries, Transaction } from '../db/database.js';
import type { Schema } from '../db/schema.js';
import { pluck } from '../support/collections.js';
import { notFound, Refusal } from '../support/errors.js';
import { SECOND } from '../support/time.js';
import type { AgentRef } from './fields.js';
import { selectById } from './select.js';

/** Locks are taken in one order: agents by key, the project, the credentials' version, episodes, the audit head. */
export function lockAgents(
  { query, engine }: Queries,
  keys: readonly number[],
  lock: RawBuilder<unknown> = engine.lockRows,
): SelectQueryBuilder<Schema, 'agents', { key: number }> {
  return query
    .selectFrom('agents')
    .select('key')
    .where(engine.isAnyOf('key', keys))
    .orderBy('key')
    .modifyEnd(lock);
}

/** For an update: these agents, less those whose rows someone else has locked. */
export function isUnlockedAmong(db: Queries, keys: readonly number[]): RawBuilder<SqlBool> {
  const { engine } = db;
  return engine.hasRowLocks
    ? engine.isAmong('key', lockAgents(db, keys, engine.lockFreeRows))
    : engine.isAnyOf('key', keys);
}

export const LOCKED = Symbol('locked');

/** Of the keys that a statement skipped, those whose rows were locked rather than gone. */
export async function stillExisting({ query, engine }: Queries, keys: number[]): Promise<Set<number>> {
  if (keys.length === 0) return new Set();
  const rows = await query.selectFrom('agents').select('key').where(engine.isAnyOf('key', keys)).execute();
  return new Set(pluck(rows, 'key'));
}

/** Locks those of the agents that nobody else has locked. One that is in neither set is gone. */
export async function lockFreeAgents(
  tx: Transaction,
  keys: number[],
): Promise<{ free: Set<number>; locked: Set<number> }> {
  const free = new Set(pluck(await lockAgents(tx, keys, tx.engine.lockFreeRows).execute(), 'key'));
  return {
    free,
    locked: await stillExisting(
      tx,
      keys.filter((key) => !free.has(key)),
    ),
  };
}

/** Longer than a frozen replica can keep its locks. */
const LOCK_PATIENCE_MS = 8 * SECOND;

/** Tries again while an agent's row is locked. Waiting inside a batch would hold up every agent in it. */
export async function onceUnlocked<Result>(attempt: () => Promise<Result | typeof LOCKED>): Promise<Result> {
  for (let waitMs = 2, waitedMs = 0; waitedMs < LOCK_PATIENCE_MS; waitMs = Math.min(100, waitMs * 2)) {
    await sleep(waitMs);
    waitedMs += waitMs;
    const result = await attempt();
    if (result !== LOCKED) return result;
  }
  throw new Refusal('unavailable', "The agent's row is locked by another database session. Send it again.");
}

/** Locks the project's agents that have these ids, and gives their keys by id. */
export async function lockAgentsById(
  tx: Transaction,
  project: string,
  ids: string[],
): Promise<Map<string, number>> {
  if (ids.length === 0) return new Map();
  const rows = await selectById(tx, project, ids).orderBy('key').modifyEnd(tx.engine.lockRows).execute();
  return new Map(rows.map(({ id, key }) => [id, key]));
}

export async function requireLockedAgent(tx: Transaction, { project, id }: AgentRef): Promise<number> {
  const key = (await lockAgentsById(tx, project, [id])).get(id);
  if (key === undefined) throw notFound('agent', id);
  return key;
}
