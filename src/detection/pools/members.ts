import { type Expression, type Selectable, type SqlBool, sql } from 'kysely';
import { type Labels, matchesSelector } from '../../agents/labels.js';
import { countAgents, scanAgents, selectAgentKeys } from '../../agents/select.js';
import type { Queries, Transaction } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import { fromJson, toJson } from '../../db/json.js';
import { distinct, pluck, sumOf } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { hasBeaten, isOnline, timeoutAt, windowAt } from '../liveness-sql.js';
import type { Subject } from '../services.js';
import type { PoolTable } from '../tables.js';
import type { Census } from './size.js';

export type PoolRow = Selectable<PoolTable>;

export function nameOfPool({ name }: PoolRow): string {
  return `Pool ${name}`;
}

/** The labels of a pool's episodes, which subscriptions and silences match. */
export function labelsOfPool({ labels, selector }: PoolRow): Labels {
  return { ...fromJson(labels), ...fromJson(selector) };
}

export function subjectOfPool(pool: PoolRow): Subject {
  return { labels: toJson(labelsOfPool(pool)), parentKey: null, newAt: null, schedule: null };
}

export function isMember(pool: PoolRow, agent: { project: string; labels: Labels }): boolean {
  return pool.project === agent.project && matchesSelector(agent.labels, fromJson(pool.selector));
}

export function countMembers(db: Queries, pool: PoolRow, condition: Expression<SqlBool>): Promise<number> {
  return countAgents(db, pool.project, fromJson(pool.selector), condition);
}

export async function takeCensus(db: Queries, watched: WatchedTime, pool: PoolRow): Promise<Census> {
  const parts = await scanAgents(db, pool.project, fromJson(pool.selector), (agents) =>
    agents
      .where(hasBeaten)
      .select([
        countIf(isOnline(watched)).as('alive'),
        countIf().as('registered'),
        countIf(sql`agents."downAt" = agents."lastSeen"`).as('down'),
        countIf(sql`agents.key <= ${pool.newestKey}`).as('remaining'),
        sql<number | null>`max(agents.key)`.as('newestKey'),
        sql<number | null>`min(${timeoutAt(watched)})`.as('timeoutMs'),
        sql<number | null>`min(${windowAt(watched)})`.as('windowMs'),
      ]),
  );
  return {
    alive: sumOf(parts, 'alive'),
    registered: sumOf(parts, 'registered'),
    down: sumOf(parts, 'down'),
    remaining: sumOf(parts, 'remaining'),
    newestKey: Math.max(0, ...distinct(pluck(parts, 'newestKey'))),
    timeoutMs: Math.min(...distinct(pluck(parts, 'timeoutMs'))),
    windowMs: Math.min(...distinct(pluck(parts, 'windowMs'))),
  };
}

/**
 * The members that were certainly alive at the same moment. One that has just died still reads online for its
 * timeout, so during a rollout it must not be counted together with its replacement.
 */
export function countContemporaries(db: Queries, watched: WatchedTime, pool: PoolRow): Promise<number> {
  const createdAt = sql`(select "createdAt" from agent_details where "agentKey" = agents.key)`;
  return countMembers(
    db,
    pool,
    sql`${isOnline(watched)} and ${createdAt} <= ${watched.now} - ${timeoutAt(watched)}`,
  );
}

export function countHeardSince(
  db: Queries,
  watched: WatchedTime,
  pool: PoolRow,
  time: number,
): Promise<number> {
  return countMembers(db, pool, sql`${isOnline(watched)} and agents."lastSeen" >= ${time}`);
}

/** Tells pools that these dead agents are about to be removed, so that they do not take it for a scale-down. */
export async function noteCleared(tx: Transaction, agentKeys: number[]): Promise<void> {
  const pools = await tx.query.selectFrom('stillhere_pools').selectAll().orderBy('key').execute();
  for (const { key, project, selector } of pools) {
    const members = selectAgentKeys(tx, project, { labels: fromJson(selector) }, agentKeys).where(hasBeaten);
    const { count } = await members.select(countIf().as('count')).executeTakeFirstOrThrow();
    if (count === 0) continue;
    await tx.query
      .updateTable('stillhere_pools')
      .set((eb) => ({ cleared: eb('cleared', '+', count) }))
      .where('key', '=', key)
      .execute();
  }
}
