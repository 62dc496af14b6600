import { z } from 'zod';
import type { Queries } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { beforeSeq, type Page, PageQuery, readPage } from '../db/page.js';
import { Name, Timestamp } from '../support/fields.js';
import { toIso } from '../support/time.js';
import type { AuditTable } from './tables.js';

export const AuditQuery = PageQuery.extend({ action: Name.optional(), target: Name.optional() });
export type AuditQuery = z.output<typeof AuditQuery>;

export const AuditRecord = z.object({
  seq: z.number(),
  at: Timestamp,
  project: z.string().nullable(),
  actor: z.string(),
  action: z.string(),
  target: z.string().nullable(),
  details: z.record(z.string(), z.unknown()),
  keyId: z.string(),
});
export type AuditRecord = z.output<typeof AuditRecord>;

function toRecord({ seq, at, project, actor, action, target, details, keyId }: AuditTable): AuditRecord {
  return { seq, at: toIso(at), project, actor, action, target, details: fromJson(details), keyId };
}

/** Newest first. A null project lists the rows about the instance itself. */
export function listAudit(
  db: Queries,
  project: string | null,
  filter: AuditQuery,
): Promise<Page<AuditRecord>> {
  let select = db.query
    .selectFrom('stillhere_audit')
    .selectAll()
    .where('project', project === null ? 'is' : '=', project)
    .where('seq', '<', beforeSeq(filter));
  if (filter.action) select = select.where('action', '=', filter.action);
  if (filter.target) select = select.where('target', '=', filter.target);
  return readPage(select.orderBy('seq', 'desc'), filter, 'seq', toRecord);
}
