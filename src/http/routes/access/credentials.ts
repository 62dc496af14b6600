import { z } from 'zod';
import { AgentToken, listTokens, Rotation, revokeToken, rotateToken } from '../../../access/agent-tokens.js';
import {
  changeQuotas,
  createEnrolmentKey,
  EnrolmentKey,
  listEnrolmentKeys,
  NewEnrolmentKey,
  revokeEnrolmentKey,
} from '../../../access/enrolment-keys.js';
import { QuotaChanges } from '../../../access/quotas/fields.js';
import { requireLockedAgent } from '../../../agents/locks.js';
import { PageQuery } from '../../../db/page.js';
import { Name } from '../../../support/fields.js';
import type { Uses } from '../../api.js';
import {
  type Api,
  addRemoval,
  changeRoute,
  IN_PROJECT,
  ItemParams,
  itemRoute,
  listRoute,
  NoContent,
  ProjectParams,
  pageOf,
} from '../../api.js';
import { ShownOnce, shownOnce } from '../fleet/agents.js';

export function credentialRoutes(
  api: Api,
  { db, publicUrl, audited }: Uses<'db' | 'publicUrl' | 'audited'>,
): void {
  api.get(
    `${IN_PROJECT}/agents/:id/tokens`,
    { config: { access: 'admin' }, ...itemRoute("List an agent's tokens", pageOf(AgentToken)) },
    ({ params }) =>
      db.write(async (tx) => ({
        items: await listTokens(tx, await requireLockedAgent(tx, params)),
        nextCursor: null,
      })),
  );

  api.post(
    `${IN_PROJECT}/agents/:id/tokens`,
    {
      schema: {
        summary: "Rotate an agent's token",
        params: ItemParams,
        body: Rotation,
        response: { 201: AgentToken.extend(ShownOnce.shape) },
      },
    },
    async (request, reply) => {
      const { project, id } = request.params;
      const issued = await audited(request, project, (tx) => rotateToken(tx, id, request.body));
      return reply.code(201).send({ ...issued, ...shownOnce(publicUrl(), issued.token) });
    },
  );

  api.delete(
    `${IN_PROJECT}/agents/:id/tokens/:tokenId`,
    {
      schema: {
        summary: 'Revoke a token',
        params: ItemParams.extend({ tokenId: Name }),
        response: { 204: NoContent },
      },
    },
    async (request, reply) => {
      await audited(request, request.params.project, (tx) =>
        revokeToken(tx, request.params.id, request.params.tokenId),
      );
      return reply.code(204).send(null);
    },
  );

  api.post(
    `${IN_PROJECT}/enrolment-keys`,
    {
      schema: {
        summary: 'Create an enrolment key',
        params: ProjectParams,
        body: NewEnrolmentKey,
        response: {
          201: EnrolmentKey.extend({
            key: z.string(),
            pingUrl: z.string().describe('Each agent adds `/{its id}?create=1`.'),
          }),
        },
      },
    },
    async (request, reply) => {
      const created = await audited(request, request.params.project, (tx) =>
        createEnrolmentKey(tx, request.body),
      );
      return reply.code(201).send({ ...created, pingUrl: shownOnce(publicUrl(), created.key).pingUrl });
    },
  );

  api.get(
    `${IN_PROJECT}/enrolment-keys`,
    { config: { access: 'admin' }, ...listRoute('List enrolment keys', PageQuery, EnrolmentKey) },
    ({ params, query }) => listEnrolmentKeys(db, params.project, query),
  );

  api.patch(
    `${IN_PROJECT}/enrolment-keys/:id`,
    changeRoute("Change an enrolment key's quotas", QuotaChanges, EnrolmentKey),
    (request) =>
      audited(request, request.params.project, (tx) => changeQuotas(tx, request.params.id, request.body)),
  );

  addRemoval(api, audited, 'enrolment-keys', 'Revoke an enrolment key', revokeEnrolmentKey);
}
