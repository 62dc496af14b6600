import type { Selectable } from 'kysely';
import { z } from 'zod';
import type { Queries, Transaction } from '../db/database.js';
import { afterText, type Page, type PageQuery, readPage } from '../db/page.js';
import { pluck } from '../support/collections.js';
import { Name, Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';
import type { ProjectTable } from './tables.js';

export const DEFAULT_PROJECT = 'default';

export const ProjectId = z
  .string()
  .regex(/^[a-z0-9][a-z0-9_-]{0,62}$/, 'must be 1 to 63 of a-z, 0-9, "-" and "_", starting with a-z or 0-9');

export const NewProject = z.strictObject({ id: ProjectId, name: Name.optional() });
export type NewProject = z.output<typeof NewProject>;

export const Project = z.object({ id: z.string(), name: z.string(), createdAt: Timestamp });
export type Project = z.output<typeof Project>;

function toProject(row: Selectable<ProjectTable>): Project {
  return { id: row.id, name: row.name, createdAt: toIso(row.createdAt) };
}

/** Resolves to undefined if the id is taken. */
export async function createProject(tx: Transaction, { id, name }: NewProject): Promise<Project | undefined> {
  const row = await tx.query
    .insertInto('stillhere_projects')
    .values({ id, name: name ?? id, createdAt: tx.engine.now() })
    .onConflict((conflict) => conflict.doNothing())
    .returningAll()
    .executeTakeFirst();
  return row && toProject(row);
}

export async function findProject(db: Queries, id: string): Promise<Project | undefined> {
  const row = await db.query
    .selectFrom('stillhere_projects')
    .selectAll()
    .where('id', '=', id)
    .executeTakeFirst();
  return row && toProject(row);
}

export function listProjects(db: Queries, page: PageQuery): Promise<Page<Project>> {
  const select = db.query.selectFrom('stillhere_projects').selectAll().where('id', '>', afterText(page));
  return readPage(select.orderBy('id'), page, 'id', toProject);
}

export async function projectIds(db: Queries): Promise<string[]> {
  const rows = await db.query.selectFrom('stillhere_projects').select('id').execute();
  return pluck(rows, 'id');
}

/** Makes changes that span a project's agents take turns. */
export async function lockProject(tx: Transaction, id: string): Promise<void> {
  await tx.query
    .selectFrom('stillhere_projects')
    .select('id')
    .where('id', '=', id)
    .modifyEnd(tx.engine.lockRows)
    .execute();
}

export async function setRulesStopped(tx: Transaction, id: string, stopped: boolean): Promise<void> {
  await tx.query
    .updateTable('stillhere_projects')
    .set({ rulesStoppedAt: stopped ? tx.engine.now() : null })
    .where('id', '=', id)
    .execute();
}
