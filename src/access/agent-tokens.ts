import { sql } from 'kysely';
import { z } from 'zod';
import { deleteAgents } from '../agents/commands.js';
import { GraceSeconds, PING_RULES } from '../agents/fields.js';
import { credentialVersion, outdateCredentials } from '../agents/heartbeats/credential-version.js';
import { requireLockedAgent } from '../agents/locks.js';
import type { PingRules } from '../agents/tables.js';
import type { AuditedTransaction } from '../db/database.js';
import { type Queries, ROWS_PER_STATEMENT, readNow, type Transaction } from '../db/database.js';
import { chunks, indexBy, single } from '../support/collections.js';
import { notFound, Refusal } from '../support/errors.js';
import { Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso, toMs } from '../support/time.js';
import { reinstateToken, retireTokens } from './retired-tokens.js';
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

export interface NewToken {
  id: string;
  token: string;
  hash: string;
}

/** It needs no transaction, so a large batch can be made before one opens. */
export function makeToken(token = newSecret('sha')): NewToken {
  return { id: newId('tok'), token, hash: hashSecret(token) };
}

/** Gives each agent, by its key, one more working token. */
export async function issueTokens(tx: Transaction, tokens: [number, NewToken][]): Promise<IssuedToken[]> {
  const now = await readNow(tx);
  for (const some of chunks(tokens, ROWS_PER_STATEMENT)) {
    const { numInsertedOrUpdatedRows } = await tx.query
      .insertInto('agent_tokens')
      .values(some.map(([agentKey, { id, hash }]) => ({ hash, id, agentKey, createdAt: now })))
      .onConflict((conflict) => conflict.doNothing())
      .executeTakeFirstOrThrow();
    if (Number(numInsertedOrUpdatedRows) < some.length)
      throw new Refusal('conflict', 'token: is already in use');
  }
  const createdAt = toIso(now);
  return tokens.map(([, { id, token }]) => ({ id, token, createdAt, expiresAt: null }));
}

/** Gives a new agent its token. One that a person gives by hand works even if it was revoked before. */
export async function issueFirstToken(
  tx: Transaction,
  agentKey: number,
  given?: string,
): Promise<IssuedToken> {
  const token = makeToken(given);
  if (given) await reinstateToken(tx, token.hash);
  return single(await issueTokens(tx, [[agentKey, token]]));
}

/** Issues a token, and makes the older ones expire after the overlap unless they expire sooner already. */
export async function rotateToken(
  tx: AuditedTransaction,
  id: string,
  rotation: Rotation,
): Promise<IssuedToken> {
  const agentKey = await requireLockedAgent(tx, { project: tx.project, id });
  const now = await readNow(tx);
  const expiresAt = now + toMs(rotation.overlapSeconds);
  await retireTokens(tx, 'rotated', sql`"agentKey" = ${agentKey}`);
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
  const issued = single(await issueTokens(tx, [[agentKey, makeToken()]]));
  tx.record('agent.token_rotated', id, { tokenId: issued.id, ...rotation });
  return issued;
}

export async function revokeToken(tx: AuditedTransaction, id: string, tokenId: string): Promise<void> {
  const agentKey = await requireLockedAgent(tx, { project: tx.project, id });
  await retireTokens(tx, 'revoked', sql`"agentKey" = ${agentKey} and id = ${tokenId}`);
  const { numDeletedRows } = await tx.query
    .deleteFrom('agent_tokens')
    .where('agentKey', '=', agentKey)
    .where('id', '=', tokenId)
    .executeTakeFirstOrThrow();
  if (numDeletedRows === 0n) throw notFound('token', tokenId);
  await outdateCredentials(tx);
  tx.record('agent.token_revoked', id, { tokenId });
}

/** A person who removes an agent revokes its tokens. A prune or a goodbye does not, so the file can add it again. */
export async function removeAgentAndRevoke(tx: AuditedTransaction, id: string): Promise<void> {
  const agentKey = await requireLockedAgent(tx, { project: tx.project, id });
  await retireTokens(tx, 'agent removed', sql`"agentKey" = ${agentKey}`);
  await deleteAgents(tx, [id]);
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

export interface TokenHolder extends PingRules {
  key: number;
  expiresAt: number | null;
  version: number;
}

/** The agents whose working tokens have these hashes. */
export async function findTokens(db: Queries, hashes: string[]): Promise<Map<string, TokenHolder>> {
  const rows = await db.query
    .selectFrom('agent_tokens')
    .innerJoin('agents', 'key', 'agentKey')
    .select(['hash', 'key', ...PING_RULES, 'expiresAt', credentialVersion.as('version')])
    .where(db.engine.isAnyOf('hash', hashes))
    .where((eb) => eb.or([eb('expiresAt', 'is', null), eb('expiresAt', '>', db.engine.now())]))
    .execute();
  return indexBy(rows, (row) => row.hash);
}
