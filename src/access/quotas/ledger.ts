import { type RawBuilder, sql } from 'kysely';
import type { Queries, Transaction } from '../../db/database.js';
import { pluck, sumOf } from '../../support/collections.js';
import type { EnrolmentKeyRow } from '../tables.js';

// Each enrolled agent has a row in the ledger, and its key has the totals. However an agent is removed, the database
// empties that row's `agentKey`, so a removal waits for no key, and a library that knows no quotas frees them too.

/** Makes changes to these keys' totals take turns. It comes before any agent's lock. */
export function lockKeys(tx: Transaction, keys: number[]): Promise<EnrolmentKeyRow[]> {
  return tx.query
    .selectFrom('stillhere_enrolment_keys')
    .selectAll()
    .where(tx.engine.isAnyOf('key', keys))
    .orderBy('key')
    .modifyEnd(tx.engine.lockRows)
    .execute();
}

function addToTotals(tx: Transaction, key: number, agents: number, bytes: number): Promise<EnrolmentKeyRow> {
  return tx.query
    .updateTable('stillhere_enrolment_keys')
    .set((eb) => ({ usedAgents: eb('usedAgents', '+', agents), usedBytes: eb('usedBytes', '+', bytes) }))
    .where('key', '=', key)
    .returningAll()
    .executeTakeFirstOrThrow();
}

/** Counts new agents against a locked key. */
export async function charge(
  tx: Transaction,
  key: number,
  agents: { agentKey: number; bytes: number }[],
): Promise<void> {
  if (agents.length === 0) return;
  const rows = tx.engine.table({ agentKey: pluck(agents, 'agentKey'), bytes: pluck(agents, 'bytes') });
  await sql`insert into stillhere_enrolments ("agentKey", "enrolmentKey", bytes)
    select "agentKey", cast(${key} as bigint), bytes from ${rows} as added`.execute(tx.query);
  await addToTotals(tx, key, agents.length, sumOf(agents, 'bytes'));
}

/** Takes the agents that have left off a locked key's totals, and gives the key as it then stands. */
export async function settle(tx: Transaction, key: EnrolmentKeyRow): Promise<EnrolmentKeyRow> {
  const left = await tx.query
    .deleteFrom('stillhere_enrolments')
    .where('agentKey', 'is', null)
    .where('enrolmentKey', '=', key.key)
    .returning('bytes')
    .execute();
  return left.length === 0 ? key : addToTotals(tx, key.key, -left.length, -sumOf(left, 'bytes'));
}

const UNSETTLED = sql`stillhere_enrolments where "agentKey" is null and "enrolmentKey" = stillhere_enrolment_keys.key`;

/** For a select of keys: the totals that `settle` would leave. */
export const SETTLED: Record<'agents' | 'bytes', RawBuilder<number>> = {
  agents: sql`"usedAgents" - (select count(*) from ${UNSETTLED})`,
  bytes: sql`"usedBytes" - (select coalesce(sum(bytes), 0) from ${UNSETTLED})`,
};

/** The keys that are full, or that agents have left since they were last settled. */
export async function keysToReview(db: Queries): Promise<number[]> {
  const rows = await db.query
    .selectFrom('stillhere_enrolments')
    .select('enrolmentKey as key')
    .where('agentKey', 'is', null)
    .union(db.query.selectFrom('stillhere_enrolment_keys').select('key').where('fullAt', 'is not', null))
    .execute();
  return pluck(rows, 'key');
}

/** Which quota this many more agents and bytes would pass, if any. */
export function passedQuota(
  key: EnrolmentKeyRow,
  agents: number,
  bytes: number,
): 'agents' | 'bytes' | undefined {
  if (key.usedAgents + agents > key.maxAgents) return 'agents';
  return key.usedBytes + bytes > key.maxBytes ? 'bytes' : undefined;
}
