import { type Queries, readNow, type Transaction } from '../db/database.js';
import { DAY } from '../support/time.js';
import { rolesOf } from './members.js';
import type { Principal } from './principal.js';
import { hashSecret, newSecret } from './secrets.js';
import { actorOf, type UserRow } from './users.js';

export const SESSION_MS = 30 * DAY;

/** Gives the cookie's value, of which only a hash is stored. */
export async function startSession(tx: Transaction, userId: string): Promise<string> {
  const token = newSecret('shs');
  const now = await readNow(tx);
  await tx.query.deleteFrom('stillhere_sessions').where('expiresAt', '<=', now).execute();
  await tx.query
    .insertInto('stillhere_sessions')
    .values({ hash: hashSecret(token), userId, expiresAt: now + SESSION_MS })
    .execute();
  return token;
}

export async function endSession(tx: Transaction, token: string): Promise<void> {
  await tx.query.deleteFrom('stillhere_sessions').where('hash', '=', hashSecret(token)).execute();
}

export async function principalOfUser(db: Queries, user: UserRow): Promise<Principal> {
  const { id, username } = user;
  return {
    actor: actorOf(user),
    instanceAdmin: user.instanceAdmin === 1,
    roles: await rolesOf(db, id),
    user: { id, username },
  };
}

export async function findSession(db: Queries, token: string): Promise<Principal | undefined> {
  const user = await db.query
    .selectFrom('stillhere_sessions')
    .innerJoin('stillhere_users', 'id', 'userId')
    .selectAll('stillhere_users')
    .where('hash', '=', hashSecret(token))
    .where('expiresAt', '>', db.engine.now())
    .executeTakeFirst();
  return user && principalOfUser(db, user);
}
