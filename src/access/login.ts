import ipaddr from 'ipaddr.js';
import { type Database, readNow } from '../db/database.js';
import { Refusal } from '../support/errors.js';
import { MINUTE } from '../support/time.js';
import { isPassword } from './passwords.js';
import type { UserRow } from './users.js';

const WINDOW_MS = 15 * MINUTE;

/** One host owns a whole IPv6 /64. */
function networkOf(address: string): string {
  if (!ipaddr.isValid(address)) return 'unknown';
  const parsed = ipaddr.process(address);
  return parsed.kind() === 'ipv4' ? parsed.toString() : parsed.toByteArray().slice(0, 8).join('.');
}

/** The tightest limit is on address and username together, so a stranger cannot easily lock out whoever is on call. */
function limitsFor(username: string, address: string): Map<string, number> {
  const network = networkOf(address);
  return new Map([
    [`pair ${network} ${username}`, 10],
    [`network ${network}`, 50],
    [`user ${username}`, 200],
  ]);
}

/** Counts the attempt in the database before the password is checked, so parallel requests cannot pass the limit. */
async function countAttempt(db: Database, limits: Map<string, number>): Promise<void> {
  const subjects = [...limits.keys()];
  const over = await db.query
    .selectFrom('stillhere_login_attempts')
    .selectAll()
    .where(db.engine.isAnyOf('subject', subjects))
    .where('since', '>', (await readNow(db)) - WINDOW_MS)
    .execute();
  const refusal = new Refusal('too_many', 'Too many failed logins. Try again in 15 minutes.');
  if (over.some(({ subject, count }) => count >= (limits.get(subject) ?? 0))) throw refusal;
  await db.write(async (tx) => {
    const now = await readNow(tx);
    await tx.query
      .deleteFrom('stillhere_login_attempts')
      .where('since', '<=', now - WINDOW_MS)
      .execute();
    const counted = await tx.query
      .insertInto('stillhere_login_attempts')
      .values(subjects.map((subject) => ({ subject, count: 1, since: now })))
      .onConflict((conflict) =>
        conflict
          .column('subject')
          .doUpdateSet((eb) => ({ count: eb('stillhere_login_attempts.count', '+', 1) })),
      )
      .returningAll()
      .execute();
    if (counted.some(({ subject, count }) => count > (limits.get(subject) ?? 0))) throw refusal;
  });
}

/** Resolves to the user, or to undefined if the name or the password is wrong. */
export async function checkLogin(
  db: Database,
  username: string,
  password: string,
  address: string,
): Promise<UserRow | undefined> {
  const limits = limitsFor(username, address);
  await countAttempt(db, limits);
  const user = await db.query
    .selectFrom('stillhere_users')
    .selectAll()
    .where('username', '=', username)
    .executeTakeFirst();
  if (!(await isPassword(password, user?.passwordHash))) return undefined;
  await db.write((tx) =>
    tx.query
      .updateTable('stillhere_login_attempts')
      .set((eb) => ({ count: eb('count', '-', 1) }))
      .where(tx.engine.isAnyOf('subject', [...limits.keys()]))
      .execute(),
  );
  return user;
}
