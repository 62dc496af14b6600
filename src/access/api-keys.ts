import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { AuditedTransaction } from '../db/database.js';
import { type Queries, readNow } from '../db/database.js';
import { FieldTable, instant, nullable, plain, text } from '../db/fields.js';
import { Store } from '../db/store.js';
import { single } from '../support/collections.js';
import { notFound, Refusal } from '../support/errors.js';
import { Name, Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';
import { type Principal, Role } from './principal.js';
import { hashSecret, newSecret } from './secrets.js';
import type { ApiKeyTable } from './tables.js';

export const API_KEY_FIELDS = new FieldTable({
  name: { ...text('name'), schema: Name },
  role: { ...plain('role', Role), schema: Role },
  expiresAt: { ...nullable(instant('expiresAt')), schema: z.iso.datetime({ offset: true }).nullish() },
});

export const NewApiKey = z.strictObject(API_KEY_FIELDS.schemas);
export type NewApiKey = z.output<typeof NewApiKey>;

export const ApiKey = z.object({
  id: z.string(),
  ...API_KEY_FIELDS.shown,
  createdBy: z.string(),
  createdAt: Timestamp,
  revokedAt: Timestamp.nullable(),
});
export type ApiKey = z.output<typeof ApiKey>;

export function toApiKey(row: Selectable<ApiKeyTable>): ApiKey {
  const times = { createdAt: toIso(row.createdAt), revokedAt: toIso(row.revokedAt) };
  return { id: row.id, ...API_KEY_FIELDS.fromRow(row), createdBy: row.createdBy, ...times };
}

export const apiKeyStore = new Store('stillhere_api_keys', 'working API key', 'key');

export async function createApiKey(
  tx: AuditedTransaction,
  input: NewApiKey,
): Promise<ApiKey & { key: string }> {
  const key = newSecret('shk');
  const columns = { ...API_KEY_FIELDS.toRow(input), createdBy: tx.actor, createdAt: await readNow(tx) };
  if ((columns.expiresAt ?? Infinity) <= columns.createdAt)
    throw new Refusal('invalid', 'expiresAt: must be in the future');
  const row = single(await apiKeyStore.insert(tx, [{ ...columns, hash: hashSecret(key) }]));
  tx.record('api_key.created', row.id, input);
  return { ...toApiKey(row), key };
}

export async function revokeApiKey(tx: AuditedTransaction, id: string): Promise<void> {
  if (single(await apiKeyStore.lock(tx, [id])).revokedAt !== null) throw notFound('working API key', id);
  await apiKeyStore.update(tx, id, { revokedAt: await readNow(tx) });
  tx.record('api_key.revoked', id);
}

export async function findApiKey(db: Queries, key: string): Promise<Principal | undefined> {
  const row = await db.query
    .selectFrom('stillhere_api_keys')
    .select(['id', 'project', 'role'])
    .where('hash', '=', hashSecret(key))
    .where('revokedAt', 'is', null)
    .where((eb) => eb.or([eb('expiresAt', 'is', null), eb('expiresAt', '>', db.engine.now())]))
    .executeTakeFirst();
  return (
    row && { actor: `api-key:${row.id}`, instanceAdmin: false, roles: new Map([[row.project, row.role]]) }
  );
}
