import { AuditQuery, AuditRecord, listAudit } from '../../audit/list.js';
import { type Api, IN_PROJECT, ProjectParams, pageOf, type RouteContext } from '../api.js';

export function auditRoutes(api: Api, { replica: { db } }: RouteContext): void {
  const list = { querystring: AuditQuery, response: { 200: pageOf(AuditRecord) } };

  api.get(
    `${IN_PROJECT}/audit`,
    { schema: { summary: "List a project's audit rows", params: ProjectParams, ...list } },
    ({ params, query }) => listAudit(db, params.project, query),
  );

  api.get(
    '/api/v1/audit',
    { schema: { summary: 'List the audit rows about the instance itself', ...list } },
    ({ query }) => listAudit(db, null, query),
  );
}
