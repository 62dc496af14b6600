import { z } from 'zod';
import { GraceSeconds } from '../../agents/fields.js';
import { Labels, ShownLabels } from '../../agents/labels.js';
import type { AuditLog } from '../../audit/log.js';
import type { AuditedTransaction } from '../../db/database.js';
import { FieldTable, flag, json, nullable, plain, seconds, text } from '../../db/fields.js';
import { Store } from '../../db/store.js';
import { Refusal } from '../../support/errors.js';
import { Name, Timestamp } from '../../support/fields.js';
import { toIso } from '../../support/time.js';
import { endPoolEpisode } from './check.js';
import type { PoolRow } from './members.js';
import { expectedOf, NOTHING_LEARNT, neededOf } from './size.js';

export const POOL_FIELDS = new FieldTable({
  name: { ...text('name'), schema: Name },
  selector: {
    ...json('selector', ShownLabels),
    schema: Labels.describe('Its members are the agents that have all of these labels.'),
  },
  minCount: {
    ...nullable(plain('minCount', z.number())),
    schema: z.number().int().min(1).max(100_000_000).nullish(),
  },
  minShare: {
    ...nullable(plain('minShare', z.number())),
    schema: z.number().gt(0).max(1, 'must be at most 1, which means all').nullish(),
  },
  expected: {
    ...nullable(plain('expected', z.number())),
    schema: z
      .number()
      .int()
      .min(0)
      .max(100_000_000)
      .nullish()
      .describe('The size that minShare is a share of. By default it is learnt.'),
  },
  stableSeconds: {
    ...nullable(seconds('stableMs')),
    schema: GraceSeconds.nullish().describe(
      'People hear that it is back only once it has been healthy this long; its grace by default.',
    ),
  },
  graceSeconds: {
    ...nullable(seconds('graceMs')),
    schema: GraceSeconds.nullish().describe(
      "How long it may stay below its minimum; the server's grace by default.",
    ),
  },
  labels: {
    ...json('labels', ShownLabels),
    default: {},
    schema: Labels.optional().describe(
      'Its episodes have these and the selector, for subscriptions and silences.',
    ),
  },
  pageMembers: {
    ...flag('pageMembers'),
    default: false,
    schema: z.boolean().optional().describe('Whether a silent member pages by itself too. False by default.'),
  },
});

export const NewPool = z.strictObject(POOL_FIELDS.schemas);
export type NewPool = z.output<typeof NewPool>;

export const PoolChanges = NewPool.partial();
export type PoolChanges = z.output<typeof PoolChanges>;

export const Pool = z.object({
  id: z.string(),
  ...POOL_FIELDS.shown,
  state: z
    .enum(['filling', 'healthy', 'below', 'down'])
    .describe('It is filling, and cannot page, until it first reaches its minimum.'),
  alive: z.number(),
  members: z.number().describe('Those that have beaten and are still registered, dead or alive.'),
  effective: z.object({
    expected: z.number().describe('The size that is set, or else the one that was learnt.'),
    needed: z.number().describe('How many members must be alive.'),
  }),
  belowSince: Timestamp.nullable(),
});
export type Pool = z.output<typeof Pool>;

function stateOf({ armedAt, belowSince, downAt }: PoolRow): Pool['state'] {
  if (downAt !== null) return 'down';
  if (armedAt === null) return 'filling';
  return belowSince === null ? 'healthy' : 'below';
}

export function toPool(row: PoolRow): Pool {
  const { id, alive, registered, belowSince } = row;
  return {
    id,
    ...POOL_FIELDS.fromRow(row),
    state: stateOf(row),
    alive,
    members: registered,
    effective: { expected: expectedOf(row), needed: neededOf(row) },
    belowSince: toIso(belowSince),
  };
}

export const poolStore = new Store('stillhere_pools', 'pool', 'pool');

export function requireMinimum({ minCount, minShare }: Pick<PoolChanges, 'minCount' | 'minShare'>): void {
  if (!minCount && !minShare) throw new Refusal('invalid', 'minCount: give it, minShare or both');
}

export async function createPools(tx: AuditedTransaction, pools: NewPool[]): Promise<Pool[]> {
  for (const pool of pools) requireMinimum(pool);
  const rows = await poolStore.insert(
    tx,
    pools.map((pool) => ({ ...POOL_FIELDS.toRow(pool), alive: 0, ...NOTHING_LEARNT })),
  );
  for (const row of rows) tx.record('pool.created', row.id, POOL_FIELDS.fromRow(row));
  return rows.map(toPool);
}

export async function updatePools(
  tx: AuditedTransaction,
  pools: (PoolChanges & { id: string })[],
): Promise<Pool[]> {
  const updated: Pool[] = [];
  for (const [{ name }, { id, ...changes }] of await poolStore.lockFor(tx, pools)) {
    const row = await poolStore.update(tx, id, POOL_FIELDS.toColumns(changes));
    requireMinimum(row);
    tx.record('pool.updated', id, { name, ...changes });
    updated.push(toPool(row));
  }
  return updated;
}

/** Ends their open episodes, which takes the audit head's lock. Members that are down then page by themselves. */
export async function deletePools(tx: AuditedTransaction, audit: AuditLog, ids: string[]): Promise<void> {
  for (const pool of await poolStore.delete(tx, ids)) {
    await endPoolEpisode(tx, audit, pool, 'unregistered');
    tx.record('pool.deleted', pool.id, { name: pool.name });
  }
}
