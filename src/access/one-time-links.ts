import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { AuditedTransaction } from '../db/database.js';
import { type Queries, readNow, type Transaction } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { notFound, Refusal } from '../support/errors.js';
import { Timestamp } from '../support/fields.js';
import { newId } from '../support/ids.js';
import { DAY, toIso } from '../support/time.js';
import { rolesOf, setMember } from './members.js';
import { isAtLeast, Role } from './principal.js';
import { hashSecret, newSecret } from './secrets.js';
import { LINK_KINDS, type LinkTable } from './tables.js';
import { createUser, hasInstanceAdmin, lockAdmins, requireUser, setPassword, type UserRow } from './users.js';

type LinkRow = Selectable<LinkTable>;

export const OneTimeLink = z.object({
  id: z.string(),
  kind: z.enum(LINK_KINDS),
  project: z.string().nullable(),
  role: Role.nullable(),
  createdBy: z.string(),
  expiresAt: Timestamp,
});
export type OneTimeLink = z.output<typeof OneTimeLink>;

export const IssuedLink = OneTimeLink.extend({
  url: z.string().describe('Shown once, and good for one use.'),
});
export type IssuedLink = z.output<typeof IssuedLink>;

export function toOneTimeLink({ id, kind, project, role, createdBy, expiresAt }: LinkRow): OneTimeLink {
  return { id, kind, project, role, createdBy, expiresAt: toIso(expiresAt) };
}

export async function issueLink(
  tx: Transaction,
  publicUrl: string,
  link: Pick<LinkRow, 'kind' | 'createdBy'> & Partial<Pick<LinkRow, 'project' | 'role' | 'userId'>>,
): Promise<IssuedLink> {
  const token = newSecret('shl');
  const now = await readNow(tx);
  await tx.query.deleteFrom('stillhere_links').where('expiresAt', '<=', now).execute();
  const row = await tx.query
    .insertInto('stillhere_links')
    .values({
      ...link,
      id: newId('link'),
      hash: hashSecret(token),
      expiresAt: now + (link.kind === 'invitation' ? 7 : 1) * DAY,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  // The token goes in the URL's fragment, which reaches no proxy's log and no link preview.
  return { ...toOneTimeLink(row), url: `${publicUrl}/join#${token}` };
}

const spent = (): Refusal =>
  new Refusal('not_found', 'This link has been used, has expired or was withdrawn.');

export async function requireLink(db: Queries, token: string): Promise<LinkRow> {
  const link = await db.query
    .selectFrom('stillhere_links')
    .selectAll()
    .where('hash', '=', hashSecret(token))
    .where('expiresAt', '>', db.engine.now())
    .executeTakeFirst();
  if (!link || (link.kind === 'setup' && (await hasInstanceAdmin(db)))) throw spent();
  return link;
}

/** Whoever opened a link: someone who is logged in, or the account that they ask for. */
export interface Bearer {
  userId?: string;
  username?: string;
  passwordHash?: string;
}

function required(value: string | undefined, field: string): string {
  if (value === undefined) throw new Refusal('invalid', `${field}: is required for this link`);
  return value;
}

/** Uses the link up, and gives the user who is then to be logged in. */
export async function redeemLink(
  tx: Transaction,
  token: string,
  bearer: Bearer,
): Promise<{ link: LinkRow; user: UserRow }> {
  await lockAdmins(tx);
  const link = await requireLink(tx, token);
  await tx.query
    .deleteFrom('stillhere_links')
    .where(link.kind === 'setup' ? 'kind' : 'id', '=', link.kind === 'setup' ? 'setup' : link.id)
    .execute();
  if (link.userId !== null) {
    if (link.kind === 'reset') await setPassword(tx, link.userId, required(bearer.passwordHash, 'password'));
    return { link, user: await requireUser(tx, link.userId) };
  }
  const user =
    link.kind === 'invitation' && bearer.userId && !bearer.username
      ? await requireUser(tx, bearer.userId)
      : await createUser(
          tx,
          required(bearer.username, 'username'),
          required(bearer.passwordHash, 'password'),
          link.kind === 'setup',
        );
  const { project, role } = link;
  if (project && role && !isAtLeast((await rolesOf(tx, user.id)).get(project), role)) {
    await setMember(tx, { project, role, userId: user.id });
  }
  return { link, user };
}

export function listInvitations(db: Queries, project: string, page: PageQuery): Promise<Page<OneTimeLink>> {
  const select = db.query
    .selectFrom('stillhere_links')
    .selectAll()
    .where('project', '=', project)
    .where('expiresAt', '>', db.engine.now())
    .where('id', '>', afterText(page));
  return readPage(select.orderBy('id'), page, 'id', toOneTimeLink);
}

export async function withdrawInvitation(tx: AuditedTransaction, id: string): Promise<void> {
  const { numDeletedRows } = await tx.query
    .deleteFrom('stillhere_links')
    .where('project', '=', tx.project)
    .where('id', '=', id)
    .executeTakeFirstOrThrow();
  if (numDeletedRows === 0n) throw notFound('invitation', id);
  tx.record('invitation.withdrawn', id);
}

/** Someone who loses their rights must not get them back through a link that they made before. */
export async function withdrawLinksBy(tx: Transaction, actor: string, project?: string): Promise<void> {
  const links = tx.query.deleteFrom('stillhere_links').where('createdBy', '=', actor);
  await (project ? links.where('project', '=', project) : links).execute();
}
