import { type Expression, type RawBuilder, type Selectable, type SqlBool, sql } from 'kysely';
import { type Labels, matchesSelector } from '../../agents/labels.js';
import { countAgents, scanAgents, selectAgentKeys } from '../../agents/select.js';
import type { Queries, Transaction } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import { fromJson, toJson } from '../../db/json.js';
import { distinct, pluck, sumOf } from '../../support/collections.js';
import { MAX_ALLOWANCE_MS } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { conditionAt, hasBeaten, isOnline, mayBeSilentFor, timeoutAt, windowAt } from '../liveness-sql.js';
import type { Subject } from '../services.js';
import type { PoolTable } from '../tables.js';
import type { Census } from './size.js';

export type PoolRow = Selectable<PoolTable>;

const createdAt = sql`(select "createdAt" from agent_details where "agentKey" = agents.key)`;
const isDown = sql<boolean>`agents."downAt" = agents."lastSeen"`;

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
        countIf(isDown).as('down'),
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

/** A member that has timed out, but has neither said goodbye nor been confirmed down. */
function isLate(watched: WatchedTime): RawBuilder<boolean> {
  return sql`(${conditionAt(watched)} = 'late' and agents.schedule is null and agents."lastSeen" <> coalesce(agents."closedAt", -1))`;
}

/**
 * How many more members are merely late than have lately died. Agents that beat more slowly than their timeout take turns
 * at being offline, and none stays so for the pool's grace. The dead count against them, or a pool that keeps replacing
 * crashed members would look the same.
 */
export async function countMerelyLate(
  db: Queries,
  watched: WatchedTime,
  pool: PoolRow,
  graceMs: number,
): Promise<number> {
  const timeout = timeoutAt(watched);
  const hasKeptBeating = sql`agents."lastSeen" - ${createdAt} > ${timeout}`;
  const isReturning = sql<boolean>`${isLate(watched)} and not ${mayBeSilentFor(watched, sql`(${timeout} + ${graceMs})`)} and ${hasKeptBeating}`;
  const hasJustDied = sql<boolean>`${isDown} and not ${mayBeSilentFor(watched, sql`(2 * ${windowAt(watched)})`)}`;
  const parts = await scanAgents(db, pool.project, fromJson(pool.selector), (agents) =>
    agents.select([countIf(isReturning).as('returning'), countIf(hasJustDied).as('died')]),
  );
  return Math.max(0, sumOf(parts, 'returning') - sumOf(parts, 'died'));
}

/** The members that were not yet overdue for a heartbeat at that time. One with a long timeout is not waited for. */
export function countAliveAt(
  db: Queries,
  watched: WatchedTime,
  pool: PoolRow,
  time: number,
): Promise<number> {
  const isSlow = sql`(agents.schedule is not null or ${timeoutAt(watched)} > ${MAX_ALLOWANCE_MS})`;
  const isHeard = sql`agents."lastSeen" >= ${time} - ${timeoutAt(watched)} / 2`;
  return countMembers(
    db,
    pool,
    sql`((${isOnline(watched)} and (${isHeard} or ${isSlow})) or (${isLate(watched)} and ${isHeard}))`,
  );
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
