import { z } from 'zod';
import { AgentToken, listTokens, Rotation, revokeToken, rotateToken } from '../../../access/agent-tokens.js';
import {
  createEnrolmentKey,
  EnrolmentKey,
  listEnrolmentKeys,
  NewEnrolmentKey,
  revokeEnrolmentKey,
} from '../../../access/enrolment-keys.js';
import { PageQuery } from '../../../db/page.js';
import { notFound } from '../../../support/errors.js';
import { Name } from '../../../support/fields.js';
import {
  type Api,
  audited,
  IN_PROJECT,
  ItemParams,
  NoContent,
  ProjectParams,
  pageOf,
  type RouteContext,
} from '../../api.js';
import { requireLockedAgent, ShownOnce, shownOnce } from '../fleet/agents.js';

export function credentialRoutes(api: Api, context: RouteContext): void {
  const { replica } = context;

  api.get(
    `${IN_PROJECT}/agents/:id/tokens`,
    {
      config: { access: 'admin' },
      schema: {
        summary: "List an agent's tokens",
        params: ItemParams,
        response: { 200: pageOf(AgentToken) },
      },
    },
    ({ params }) =>
      replica.db.write(async (tx) => ({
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
      const { params, body } = request;
      const issued = await audited(replica, request, params.project, async (tx, record) => {
        const token = await rotateToken(tx, await requireLockedAgent(tx, params), body);
        record('agent.token_rotated', params.id, { tokenId: token.id, ...body });
        return token;
      });
      return reply.code(201).send({ ...issued, ...shownOnce(context, issued.token) });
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
      const { project, id, tokenId } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        const key = await requireLockedAgent(tx, { project, id });
        if (!(await revokeToken(tx, key, tokenId))) throw notFound('token', tokenId);
        record('agent.token_revoked', id, { tokenId });
      });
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
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const key = await createEnrolmentKey(tx, params.project, body);
        record('enrolment_key.created', key.id, { ...body, key: undefined });
        return key;
      });
      return reply.code(201).send({ ...created, pingUrl: shownOnce(context, created.key).pingUrl });
    },
  );

  api.get(
    `${IN_PROJECT}/enrolment-keys`,
    {
      config: { access: 'admin' },
      schema: {
        summary: 'List enrolment keys',
        params: ProjectParams,
        querystring: PageQuery,
        response: { 200: pageOf(EnrolmentKey) },
      },
    },
    ({ params, query }) => listEnrolmentKeys(replica.db, params.project, query),
  );

  api.delete(
    `${IN_PROJECT}/enrolment-keys/:id`,
    { schema: { summary: 'Revoke an enrolment key', params: ItemParams, response: { 204: NoContent } } },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        if (!(await revokeEnrolmentKey(tx, project, id))) throw notFound('working enrolment key', id);
        record('enrolment_key.revoked', id);
      });
      return reply.code(204).send(null);
    },
  );
}
