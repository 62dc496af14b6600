import { z } from 'zod';
import { GraceSeconds } from '../agents/fields.js';
import { credentialVersion, outdateCredentials } from '../agents/heartbeats/credential-version.js';
import { type Queries, readNow, type Transaction } from '../db/database.js';
import { indexBy } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import { Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso, toMs } from '../support/time.js';
import { hashSecret, newSecret } from './secrets.js';

export const Rotation = z.strictObject({
  overlapSeconds: GraceSeconds.default(86_400).describe('How long the older tokens keep working.'),
});
export type Rotation = z.output<typeof Rotation>;

export const AgentToken = z.object({ id: z.string(), createdAt: Timestamp, expiresAt: Timestamp.nullable() });
export type AgentToken = z.output<typeof AgentToken>;

export interface IssuedToken extends AgentToken {
  token: string;
}

export async function issueToken(
  tx: Transaction,
  agentKey: number,
  token = newSecret('sha'),
): Promise<IssuedToken> {
  const row = await tx.query
    .insertInto('agent_tokens')
    .values({ hash: hashSecret(token), id: newId('tok'), agentKey, createdAt: tx.engine.now() })
    .onConflict((conflict) => conflict.doNothing())
    .returning(['id', 'createdAt'])
    .executeTakeFirst();
  if (!row) throw new Refusal('conflict', 'token: is already in use');
  return { id: row.id, token, createdAt: toIso(row.createdAt), expiresAt: null };
}

/** Issues a token and ends the others after the overlap. One that would end sooner still does. */
export async function rotateToken(
  tx: Transaction,
  agentKey: number,
  rotation: Rotation,
): Promise<IssuedToken> {
  const now = await readNow(tx);
  const expiresAt = now + toMs(rotation.overlapSeconds);
  await tx.query
    .updateTable('agent_tokens')
    .set({ expiresAt })
    .where('agentKey', '=', agentKey)
    .where((eb) => eb.or([eb('expiresAt', 'is', null), eb('expiresAt', '>', expiresAt)]))
    .execute();
  await tx.query
    .deleteFrom('agent_tokens')
    .where('agentKey', '=', agentKey)
    .where('expiresAt', '<=', now)
    .execute();
  await outdateCredentials(tx);
  return issueToken(tx, agentKey);
}

export async function revokeToken(tx: Transaction, agentKey: number, id: string): Promise<boolean> {
  const { numDeletedRows } = await tx.query
    .deleteFrom('agent_tokens')
    .where('agentKey', '=', agentKey)
    .where('id', '=', id)
    .executeTakeFirstOrThrow();
  await outdateCredentials(tx);
  return numDeletedRows > 0n;
}

export async function listTokens(db: Queries, agentKey: number): Promise<AgentToken[]> {
  const rows = await db.query
    .selectFrom('agent_tokens')
    .select(['id', 'createdAt', 'expiresAt'])
    .where('agentKey', '=', agentKey)
    .orderBy('createdAt', 'desc')
    .execute();
  return rows.map(({ id, createdAt, expiresAt }) => ({
    id,
    createdAt: toIso(createdAt),
    expiresAt: toIso(expiresAt),
  }));
}

export interface TokenHolder {
  key: number;
  postOnly: 1 | null;
  expiresAt: number | null;
  version: number;
}

/** The agents whose working tokens have these hashes. */
export async function findTokens(db: Queries, hashes: string[]): Promise<Map<string, TokenHolder>> {
  const rows = await db.query
    .selectFrom('agent_tokens')
    .innerJoin('agents', 'key', 'agentKey')
    .select(['hash', 'key', 'postOnly', 'expiresAt', credentialVersion.as('version')])
    .where(db.engine.isAnyOf('hash', hashes))
    .where((eb) => eb.or([eb('expiresAt', 'is', null), eb('expiresAt', '>', db.engine.now())]))
    .execute();
  return indexBy(rows, (row) => row.hash);
}
