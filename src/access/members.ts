import { z } from 'zod';
import type { Queries, Transaction } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { Role } from './principal.js';
import type { MemberTable } from './tables.js';

export const Member = z.object({
  id: z.string().describe("The user's id."),
  username: z.string(),
  role: Role,
});
export type Member = z.output<typeof Member>;

export async function setMember(tx: Transaction, member: MemberTable): Promise<void> {
  await tx.query
    .insertInto('stillhere_members')
    .values(member)
    .onConflict((conflict) => conflict.columns(['userId', 'project']).doUpdateSet({ role: member.role }))
    .execute();
}

export async function removeMember(tx: Transaction, project: string, userId: string): Promise<void> {
  await tx.query
    .deleteFrom('stillhere_members')
    .where('project', '=', project)
    .where('userId', '=', userId)
    .execute();
}

export async function rolesOf(db: Queries, userId: string): Promise<Map<string, Member['role']>> {
  const rows = await db.query
    .selectFrom('stillhere_members')
    .selectAll()
    .where('userId', '=', userId)
    .execute();
  return new Map(rows.map(({ project, role }) => [project, role]));
}

export function listMembers(db: Queries, project: string, page: PageQuery): Promise<Page<Member>> {
  const select = db.query
    .selectFrom('stillhere_members')
    .innerJoin('stillhere_users', 'id', 'userId')
    .select(['id', 'username', 'role'])
    .where('project', '=', project)
    .where('username', '>', afterText(page))
    .orderBy('username');
  return readPage(select, page, 'username', (row) => row);
}
