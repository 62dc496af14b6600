import { sql } from 'kysely';
import { z } from 'zod';
import { AGENT_FIELDS } from '../agents/fields.js';
import { credentialVersion, outdateCredentials } from '../agents/heartbeats/credential-version.js';
import { setEnrolmentKey } from '../agents/store.js';
import type { AuditedTransaction, Queries } from '../db/database.js';
import { readNow } from '../db/database.js';
import { FieldTable } from '../db/fields.js';
import { beforeSeq, type Page, type PageQuery, readPage } from '../db/page.js';
import { Store } from '../db/store.js';
import { indexBy, single } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import { Name, Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso } from '../support/time.js';
import { QUOTA_FIELDS, type QuotaChanges, QuotaUse } from './quotas/fields.js';
import { endNoticeIfFreed } from './quotas/fullness.js';
import { SETTLED, settle } from './quotas/ledger.js';
import { GivenSecret, hashSecret, newSecret } from './secrets.js';
import type { EnrolmentKeyRow } from './tables.js';

const { name, labels, timeoutSeconds, graceSeconds, ephemeral } = AGENT_FIELDS.fields;

/** Apart from its name, a key's fields are those that it gives to the agents that it enrols. */
export const ENROLMENT_KEY_FIELDS = new FieldTable({
  name: { ...name, schema: Name },
  labels,
  timeoutSeconds,
  graceSeconds,
  ephemeral: {
    ...ephemeral,
    schema: ephemeral.schema.describe('Its agents are removed by a goodbye, or after being down for long.'),
  },
});

export const NewEnrolmentKey = z.strictObject({
  ...ENROLMENT_KEY_FIELDS.schemas,
  ...QUOTA_FIELDS.schemas,
  key: GivenSecret.optional().describe('A key that your scripts already use, instead of a new one.'),
});
export type NewEnrolmentKey = z.output<typeof NewEnrolmentKey>;

export const EnrolmentKey = z.object({
  id: z.string(),
  ...ENROLMENT_KEY_FIELDS.shown,
  ...QUOTA_FIELDS.shown,
  used: QuotaUse,
  fullAt: Timestamp.nullable().describe('Set from when it refuses an agent until it has room again.'),
  createdAt: Timestamp,
  revokedAt: Timestamp.nullable(),
});
export type EnrolmentKey = z.output<typeof EnrolmentKey>;

function toEnrolmentKey(row: EnrolmentKeyRow): EnrolmentKey {
  return {
    id: row.id,
    ...ENROLMENT_KEY_FIELDS.fromRow(row),
    ...QUOTA_FIELDS.fromRow(row),
    used: { agents: row.usedAgents, bytes: row.usedBytes },
    fullAt: toIso(row.fullAt),
    createdAt: toIso(row.createdAt),
    revokedAt: toIso(row.revokedAt),
  };
}

export async function createEnrolmentKey(
  tx: AuditedTransaction,
  { key = newSecret('she'), ...fields }: NewEnrolmentKey,
): Promise<EnrolmentKey & { key: string }> {
  const row = await tx.query
    .insertInto('stillhere_enrolment_keys')
    .values({
      id: newId('ek'),
      hash: hashSecret(key),
      project: tx.project,
      ...ENROLMENT_KEY_FIELDS.toRow(fields),
      ...QUOTA_FIELDS.toRow(fields),
      createdAt: tx.engine.now(),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!row) throw new Refusal('conflict', 'key: is already in use');
  tx.record('enrolment_key.created', row.id, fields);
  return { ...toEnrolmentKey(row), key };
}

const keyStore = new Store(
  'stillhere_enrolment_keys',
  'working enrolment key',
  'ek',
  sql`"revokedAt" is null`,
);

/** A quota below what is in use removes no agent. */
export async function changeQuotas(
  tx: AuditedTransaction,
  id: string,
  changes: QuotaChanges,
): Promise<EnrolmentKey> {
  await settle(tx, single(await keyStore.lock(tx, [id])));
  const changed = await keyStore.update(tx, id, QUOTA_FIELDS.toColumns(changes));
  tx.record('enrolment_key.updated', id, changes);
  return toEnrolmentKey(await endNoticeIfFreed(tx, changed));
}

export async function revokeEnrolmentKey(tx: AuditedTransaction, id: string): Promise<void> {
  await keyStore.lock(tx, [id]);
  await endNoticeIfFreed(tx, await keyStore.update(tx, id, { revokedAt: await readNow(tx) }));
  await outdateCredentials(tx);
  tx.record('enrolment_key.revoked', id);
}

/** Lets a key send heartbeats for a locked agent that it did not enrol, as Healthchecks' ping key can. */
export async function adoptAgent(tx: AuditedTransaction, id: string, agentKey: number): Promise<void> {
  const key = await tx.query
    .selectFrom('stillhere_enrolment_keys')
    .select('key')
    .where('project', '=', tx.project)
    .where('id', '=', id)
    .where('revokedAt', 'is', null)
    .executeTakeFirst();
  if (!key) throw new Refusal('invalid', `enrolmentKeyId: there is no working key ${JSON.stringify(id)}`);
  await setEnrolmentKey(tx, agentKey, key.key);
}

export function listEnrolmentKeys(
  db: Queries,
  project: string,
  page: PageQuery,
): Promise<Page<EnrolmentKey>> {
  const select = db.query
    .selectFrom('stillhere_enrolment_keys')
    .selectAll()
    .select([SETTLED.agents.as('agents'), SETTLED.bytes.as('bytes')])
    .where('project', '=', project)
    .where('key', '<', beforeSeq(page))
    .orderBy('key', 'desc');
  return readPage(select, page, 'key', (row) =>
    toEnrolmentKey({ ...row, usedAgents: row.agents, usedBytes: row.bytes }),
  );
}

export type FoundKey = EnrolmentKeyRow & { version: number };

/** The working keys that have these hashes. */
export async function findEnrolmentKeys(db: Queries, hashes: string[]): Promise<Map<string, FoundKey>> {
  const rows = await db.query
    .selectFrom('stillhere_enrolment_keys')
    .selectAll()
    .select(credentialVersion.as('version'))
    .where(db.engine.isAnyOf('hash', hashes))
    .where('revokedAt', 'is', null)
    .execute();
  return indexBy(rows, (row) => row.hash);
}
