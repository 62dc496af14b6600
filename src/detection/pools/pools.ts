import { z } from 'zod';
import { GraceSeconds } from '../../agents/fields.js';
import { Labels } from '../../agents/labels.js';
import type { AuditLog } from '../../audit/log.js';
import type { Queries, Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import { afterText, type Page, type PageQuery, readPage } from '../../db/page.js';
import { nameTaken, notFound, Refusal } from '../../support/errors.js';
import { Name, Timestamp } from '../../support/fields.js';
import { newId } from '../../support/ids.js';
import { toIso, toMs, toSeconds } from '../../support/time.js';
import { endPoolEpisode } from './check.js';
import type { PoolRow } from './members.js';

export const NewPool = z.strictObject({
  name: Name,
  selector: Labels.describe('Its members are the agents that have all of these labels.'),
  minCount: z.number().int().min(1).max(100_000_000).nullish(),
  minShare: z.number().gt(0).max(1, 'must be at most 1, which means all').nullish(),
  graceSeconds: GraceSeconds.nullish().describe(
    "How long it may stay below its minimum; the server's grace by default.",
  ),
  labels: Labels.optional().describe(
    'Its episodes have these and the selector, for subscriptions and silences.',
  ),
  pageMembers: z
    .boolean()
    .optional()
    .describe('Whether a silent member pages by itself too. False by default.'),
});
export type NewPool = z.output<typeof NewPool>;

export const PoolChanges = NewPool.partial();
export type PoolChanges = z.output<typeof PoolChanges>;

export const Pool = z.object({
  id: z.string(),
  name: z.string(),
  selector: z.record(z.string(), z.string()),
  labels: z.record(z.string(), z.string()),
  minCount: z.number().nullable(),
  minShare: z.number().nullable(),
  graceSeconds: z.number().nullable(),
  pageMembers: z.boolean(),
  state: z
    .enum(['filling', 'healthy', 'below', 'down'])
    .describe('It is filling, and cannot page, until it first reaches its minimum.'),
  alive: z.number(),
  members: z.number(),
  belowSince: Timestamp.nullable(),
});
export type Pool = z.output<typeof Pool>;

function stateOf({ armedAt, belowSince, downAt }: PoolRow): Pool['state'] {
  if (downAt !== null) return 'down';
  if (armedAt === null) return 'filling';
  return belowSince === null ? 'healthy' : 'below';
}

export function toPool(row: PoolRow): Pool {
  const { id, name, minCount, minShare, alive, members } = row;
  return {
    id,
    name,
    selector: fromJson(row.selector),
    labels: fromJson(row.labels),
    minCount,
    minShare,
    graceSeconds: toSeconds(row.graceMs),
    pageMembers: row.pageMembers === 1,
    state: stateOf(row),
    alive,
    members,
    belowSince: toIso(row.belowSince),
  };
}

/** Changes a locked pool. */
export async function updatePool(tx: Transaction, pool: PoolRow, changes: PoolChanges): Promise<Pool> {
  const {
    name = pool.name,
    minCount = pool.minCount,
    minShare = pool.minShare,
    selector,
    labels,
    graceSeconds,
    pageMembers,
  } = changes;
  if (minCount === null && minShare === null)
    throw new Refusal('invalid', 'minCount: give it, minShare or both');
  const row = await tx.query
    .updateTable('stillhere_pools')
    .set({
      name,
      minCount,
      minShare,
      selector: selector && toJson(selector),
      labels: labels && toJson(labels),
      graceMs: graceSeconds === undefined ? undefined : toMs(graceSeconds),
      pageMembers: pageMembers === undefined ? undefined : Number(pageMembers),
    })
    .where('key', '=', pool.key)
    .returningAll()
    .executeTakeFirstOrThrow()
    .catch((error: unknown) => {
      throw tx.engine.isDuplicate(error) ? nameTaken('pool', name) : error;
    });
  return toPool(row);
}

export async function createPool(tx: Transaction, project: string, input: NewPool): Promise<Pool> {
  const blank = await tx.query
    .insertInto('stillhere_pools')
    .values({
      id: newId('pool'),
      project,
      name: input.name,
      selector: toJson({}),
      labels: toJson({}),
      pageMembers: 0,
      alive: 0,
      members: 0,
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!blank) throw nameTaken('pool', input.name);
  return updatePool(tx, blank, input);
}

export async function lockPool(tx: Transaction, project: string, id: string): Promise<PoolRow> {
  const row = await tx.query
    .selectFrom('stillhere_pools')
    .selectAll()
    .where('project', '=', project)
    .where('id', '=', id)
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirst();
  if (!row) throw notFound('pool', id);
  return row;
}

/** Ends its open episode. Members that are down then page by themselves. */
export async function deletePool(tx: Transaction, audit: AuditLog, pool: PoolRow): Promise<void> {
  await tx.query.deleteFrom('stillhere_pools').where('key', '=', pool.key).execute();
  await endPoolEpisode(tx, audit, pool, 'unregistered');
}

/** In order of name. */
export function listPools(db: Queries, project: string, page: PageQuery): Promise<Page<Pool>> {
  const select = db.query
    .selectFrom('stillhere_pools')
    .selectAll()
    .where('project', '=', project)
    .where('name', '>', afterText(page));
  return readPage(select.orderBy('name'), page, (row) => row.name, toPool);
}
