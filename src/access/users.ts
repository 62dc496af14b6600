import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { notFound, Refusal } from '../support/errors.js';
import { Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { toIso } from '../support/time.js';
import type { UserTable } from './tables.js';

export type UserRow = Selectable<UserTable>;

export const Username = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9._+@-]{1,100}$/, 'must be 1 to 100 of a-z, 0-9 and . _ + @ -')
  .refine(
    (name) => !['system', 'local-admin', 'admin-token'].includes(name),
    'is reserved for Stillhere itself',
  );

export const User = z.object({
  id: z.string(),
  username: z.string(),
  instanceAdmin: z.boolean(),
  createdAt: Timestamp,
});
export type User = z.output<typeof User>;

export function actorOf({ username }: { username: string }): string {
  return `user:${username}`;
}

export function toUser({ id, username, instanceAdmin, createdAt }: UserRow): User {
  return { id, username, instanceAdmin: instanceAdmin === 1, createdAt: toIso(createdAt) };
}

export async function createUser(
  tx: Transaction,
  username: string,
  passwordHash: string | null,
  instanceAdmin: boolean,
): Promise<UserRow> {
  const row = await tx.query
    .insertInto('stillhere_users')
    .values({
      id: newId('user'),
      username,
      passwordHash,
      instanceAdmin: Number(instanceAdmin),
      createdAt: tx.engine.now(),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  if (!row)
    throw new Refusal('conflict', 'username: is taken. If it is yours, log in and open the link again.');
  return row;
}

export async function requireUser(db: Queries, id: string): Promise<UserRow> {
  const row = await db.query
    .selectFrom('stillhere_users')
    .selectAll()
    .where('id', '=', id)
    .executeTakeFirst();
  if (!row) throw notFound('user', id);
  return row;
}

export function listUsers(db: Queries, page: PageQuery): Promise<Page<User>> {
  const select = db.query.selectFrom('stillhere_users').selectAll().where('username', '>', afterText(page));
  return readPage(select.orderBy('username'), page, 'username', toUser);
}

export async function hasInstanceAdmin(db: Queries): Promise<boolean> {
  const admins = db.query.selectFrom('stillhere_users').select('id').where('instanceAdmin', '=', 1);
  return (await admins.executeTakeFirst()) !== undefined;
}

/** Makes changes to who is an instance admin take turns. */
export async function lockAdmins(tx: Transaction): Promise<void> {
  await tx.query.selectFrom('stillhere_format').select('version').modifyEnd(tx.engine.lockRows).execute();
}

export async function setInstanceAdmin(
  tx: Transaction,
  id: string,
  instanceAdmin: boolean,
): Promise<UserRow> {
  await lockAdmins(tx);
  const user = await requireUser(tx, id);
  await tx.query
    .updateTable('stillhere_users')
    .set({ instanceAdmin: Number(instanceAdmin) })
    .where('id', '=', id)
    .execute();
  if (user.instanceAdmin === 1 && !(await hasInstanceAdmin(tx))) {
    throw new Refusal('conflict', `${user.username} is the last instance admin. Make another one first.`);
  }
  return { ...user, instanceAdmin: Number(instanceAdmin) };
}

export async function deleteUser(tx: Transaction, id: string): Promise<UserRow> {
  const user = await setInstanceAdmin(tx, id, false);
  await tx.query.deleteFrom('stillhere_users').where('id', '=', id).execute();
  return user;
}

/** A reset that came while the password was being checked must win, so this looks again under a lock. */
export async function requireSamePassword(tx: Transaction, { id, passwordHash }: UserRow): Promise<void> {
  const now = await tx.query
    .selectFrom('stillhere_users')
    .select('passwordHash')
    .where('id', '=', id)
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirst();
  if (now?.passwordHash !== passwordHash)
    throw new Refusal('unauthenticated', 'The password has just been changed.');
}

/** Ends every session of the user's and every link for or by them, since the old password may be known to someone else. */
export async function setPassword(tx: Transaction, id: string, passwordHash: string): Promise<void> {
  const user = await tx.query
    .updateTable('stillhere_users')
    .set({ passwordHash })
    .where('id', '=', id)
    .returning('username')
    .executeTakeFirstOrThrow();
  await tx.query.deleteFrom('stillhere_sessions').where('userId', '=', id).execute();
  await tx.query
    .deleteFrom('stillhere_links')
    .where((eb) => eb.or({ userId: id, createdBy: actorOf(user) }))
    .execute();
}
