import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { ApiKey, createApiKey, listApiKeys, NewApiKey, revokeApiKey } from '../../../access/api-keys.js';
import { listMembers, Member, removeMember, rolesOf, setMember } from '../../../access/members.js';
import {
  IssuedLink,
  issueLink,
  Link,
  listInvitations,
  withdrawInvitation,
  withdrawLinksBy,
} from '../../../access/one-time-links.js';
import { Role } from '../../../access/principal.js';
import { actorOf, requireUser, type UserRow } from '../../../access/users.js';
import type { Transaction } from '../../../db/database.js';
import { PageQuery } from '../../../db/page.js';
import { notFound, Refusal } from '../../../support/errors.js';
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
import { principalOf } from '../../authentication.js';

const WithRole = z.strictObject({ role: Role });
const admin = { access: 'admin' } as const;

/** A key that could make credentials would outlive its own expiry or revocation through them. */
function issuerOf(request: FastifyRequest): string {
  const { actor, user, instanceAdmin } = principalOf(request);
  if (!user && !instanceAdmin) throw new Refusal('forbidden', 'An API key cannot make keys or invitations.');
  return actor;
}

async function requireMember(tx: Transaction, project: string, id: string): Promise<UserRow> {
  if (!(await rolesOf(tx, id)).has(project)) throw notFound('member', id);
  return requireUser(tx, id);
}

export function memberRoutes(api: Api, context: RouteContext): void {
  const { replica } = context;
  const list = { params: ProjectParams, querystring: PageQuery };

  api.get(
    `${IN_PROJECT}/members`,
    { schema: { summary: 'List members', ...list, response: { 200: pageOf(Member) } } },
    ({ params, query }) => listMembers(replica.db, params.project, query),
  );

  api.put(
    `${IN_PROJECT}/members/:id`,
    {
      schema: {
        summary: "Change a member's role",
        params: ItemParams,
        body: WithRole,
        response: { 200: Member },
      },
    },
    (request) => {
      const { project, id } = request.params;
      const { role } = request.body;
      return audited(replica, request, project, async (tx, record) => {
        const user = await requireMember(tx, project, id);
        await setMember(tx, { project, userId: id, role });
        if (role !== 'admin') await withdrawLinksBy(tx, actorOf(user), project);
        record('member.role_changed', id, { username: user.username, role });
        return { id, username: user.username, role };
      });
    },
  );

  api.delete(
    `${IN_PROJECT}/members/:id`,
    { schema: { summary: 'Remove a member', params: ItemParams, response: { 204: NoContent } } },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        const user = await requireMember(tx, project, id);
        await removeMember(tx, project, id);
        await withdrawLinksBy(tx, actorOf(user), project);
        record('member.removed', id, { username: user.username });
      });
      return reply.code(204).send(null);
    },
  );

  api.post(
    `${IN_PROJECT}/invitations`,
    {
      schema: {
        summary: 'Make an invitation link',
        params: ProjectParams,
        body: WithRole,
        response: { 201: IssuedLink },
      },
    },
    async (request, reply) => {
      const { project } = request.params;
      const { role } = request.body;
      const issued = await audited(replica, request, project, async (tx, record) => {
        const link = await issueLink(tx, context.publicUrl(), {
          kind: 'invitation',
          project,
          role,
          createdBy: issuerOf(request),
        });
        record('invitation.created', link.id, { role });
        return link;
      });
      return reply.code(201).send(issued);
    },
  );

  api.get(
    `${IN_PROJECT}/invitations`,
    { config: admin, schema: { summary: 'List open invitations', ...list, response: { 200: pageOf(Link) } } },
    ({ params, query }) => listInvitations(replica.db, params.project, query),
  );

  api.delete(
    `${IN_PROJECT}/invitations/:id`,
    { schema: { summary: 'Withdraw an invitation', params: ItemParams, response: { 204: NoContent } } },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        if (!(await withdrawInvitation(tx, project, id))) throw notFound('invitation', id);
        record('invitation.withdrawn', id);
      });
      return reply.code(204).send(null);
    },
  );

  api.post(
    `${IN_PROJECT}/api-keys`,
    {
      schema: {
        summary: 'Create an API key',
        params: ProjectParams,
        body: NewApiKey,
        response: { 201: ApiKey.extend({ key: z.string() }) },
      },
    },
    async (request, reply) => {
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const key = await createApiKey(tx, params.project, issuerOf(request), body);
        record('api_key.created', key.id, body);
        return key;
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/api-keys`,
    { config: admin, schema: { summary: 'List API keys', ...list, response: { 200: pageOf(ApiKey) } } },
    ({ params, query }) => listApiKeys(replica.db, params.project, query),
  );

  api.delete(
    `${IN_PROJECT}/api-keys/:id`,
    { schema: { summary: 'Revoke an API key', params: ItemParams, response: { 204: NoContent } } },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        if (!(await revokeApiKey(tx, project, id))) throw notFound('working API key', id);
        record('api_key.revoked', id);
      });
      return reply.code(204).send(null);
    },
  );
}
