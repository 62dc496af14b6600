import { exportAudit } from '../../../audit/export.js';
import { AuditQuery, AuditRecord, listAudit } from '../../../audit/list.js';
import { Verification, verifyAudit } from '../../../audit/verify.js';
import type { Uses } from '../../api.js';
import { type Api, IN_PROJECT, ProjectParams, pageOf } from '../../api.js';
import { SharedAnswers } from '../../shared-answers.js';

export function auditRoutes(api: Api, { db, keyring, clock }: Uses<'db' | 'keyring' | 'clock'>): void {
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

  api.get(
    `${IN_PROJECT}/audit.csv`,
    {
      schema: {
        summary: "Export a project's audit rows",
        params: ProjectParams,
        querystring: AuditQuery.pick({ action: true, target: true }),
      },
    },
    ({ params, query }, reply) =>
      reply
        .type('text/csv; charset=utf-8')
        .header('content-disposition', `attachment; filename="audit-${params.project}.csv"`)
        .send(exportAudit(db, params.project, query)),
  );

  // Callers share one run, since it reads the whole log.
  const verifications = new SharedAnswers<Verification>(clock);
  api.post(
    '/api/v1/audit/verify',
    {
      config: { access: 'member' },
      schema: { summary: 'Verify the whole audit log', response: { 200: Verification } },
    },
    () => verifications.get('all', () => verifyAudit(db, keyring)),
  );
}
