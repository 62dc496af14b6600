import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { AuditedTransaction } from '../db/database.js';
import { type Queries, readNow, type Transaction } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { notFound, Refusal } from '../support/errors.js';
import { Name, Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso } from '../support/time.js';
import { type Principal, Role } from './principal.js';
import { hashSecret, newSecret } from './secrets.js';
import type { ApiKeyTable } from './tables.js';

export const NewApiKey = z.strictObject({
  name: Name,
  role: Role,
  expiresAt: z.iso.datetime({ offset: true }).nullish(),
});
export type NewApiKey = z.output<typeof NewApiKey>;

export const ApiKey = z.object({
  id: z.string(),
  name: z.string(),
  role: Role,
  createdBy: z.string(),
  createdAt: Timestamp,
  expiresAt: Timestamp.nullable(),
  revokedAt: Timestamp.nullable(),
});
export type ApiKey = z.output<typeof ApiKey>;

function toApiKey({
  id,
  name,
  role,
  createdBy,
  createdAt,
  expiresAt,
  revokedAt,
}: Selectable<ApiKeyTable>): ApiKey {
  return {
    id,
    name,
    role,
    createdBy,
    createdAt: toIso(createdAt),
    expiresAt: toIso(expiresAt),
    revokedAt: toIso(revokedAt),
  };
}

export async function createApiKey(
  tx: Transaction,
  project: string,
  createdBy: string,
  input: NewApiKey,
): Promise<ApiKey & { key: string }> {
  const key = newSecret('shk');
  const createdAt = await readNow(tx);
  const expiresAt = input.expiresAt ? Date.parse(input.expiresAt) : null;
  if (expiresAt !== null && expiresAt <= createdAt)
    throw new Refusal('invalid', 'expiresAt: must be in the future');
  const row = await tx.query
    .insertInto('stillhere_api_keys')
    .values({
      id: newId('key'),
      hash: hashSecret(key),
      project,
      name: input.name,
      role: input.role,
      createdBy,
      createdAt,
      expiresAt,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  return { ...toApiKey(row), key };
}

export async function revokeApiKey(tx: AuditedTransaction, id: string): Promise<void> {
  const { numUpdatedRows } = await tx.query
    .updateTable('stillhere_api_keys')
    .set({ revokedAt: tx.engine.now() })
    .where('project', '=', tx.project)
    .where('id', '=', id)
    .where('revokedAt', 'is', null)
    .executeTakeFirstOrThrow();
  if (numUpdatedRows === 0n) throw notFound('working API key', id);
  tx.record('api_key.revoked', id);
}

export function listApiKeys(db: Queries, project: string, page: PageQuery): Promise<Page<ApiKey>> {
  const select = db.query
    .selectFrom('stillhere_api_keys')
    .selectAll()
    .where('project', '=', project)
    .where('id', '>', afterText(page));
  return readPage(select.orderBy('id'), page, (row) => row.id, toApiKey);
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
