import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import {
  ApiKey,
  apiKeyStore,
  createApiKey,
  NewApiKey,
  revokeApiKey,
  toApiKey,
} from '../../../access/api-keys.js';
import { listMembers, Member, removeMember, rolesOf, setMember } from '../../../access/members.js';
import {
  IssuedLink,
  issueLink,
  listInvitations,
  OneTimeLink,
  withdrawInvitation,
  withdrawLinksBy,
} from '../../../access/one-time-links.js';
import { Role } from '../../../access/principal.js';
import { actorOf, requireUser, type UserRow } from '../../../access/users.js';
import type { Transaction } from '../../../db/database.js';
import { PageQuery } from '../../../db/page.js';
import { notFound, Refusal } from '../../../support/errors.js';
import type { Uses } from '../../api.js';
import { type Api, addRemoval, changeRoute, creationRoute, IN_PROJECT, listRoute } from '../../api.js';
import { principalOf } from '../../authentication.js';

const WithRole = z.strictObject({ role: Role });
const admin = { access: 'admin' } as const;

/** A key that could make credentials would outlive its own expiry or revocation through them. */
function refuseApiKey(request: FastifyRequest): void {
  const { user, instanceAdmin } = principalOf(request);
  if (!user && !instanceAdmin) throw new Refusal('forbidden', 'An API key cannot make keys or invitations.');
}

async function requireMember(tx: Transaction, project: string, id: string): Promise<UserRow> {
  if (!(await rolesOf(tx, id)).has(project)) throw notFound('member', id);
  return requireUser(tx, id);
}

export function memberRoutes(
  api: Api,
  { db, publicUrl, audited }: Uses<'db' | 'publicUrl' | 'audited'>,
): void {
  api.get(`${IN_PROJECT}/members`, listRoute('List members', PageQuery, Member), ({ params, query }) =>
    listMembers(db, params.project, query),
  );

  api.put(`${IN_PROJECT}/members/:id`, changeRoute("Change a member's role", WithRole, Member), (request) => {
    const { project, id } = request.params;
    const { role } = request.body;
    return audited(request, project, async (tx) => {
      const user = await requireMember(tx, project, id);
      await setMember(tx, { project, userId: id, role });
      if (role !== 'admin') await withdrawLinksBy(tx, actorOf(user), project);
      tx.record('member.role_changed', id, { username: user.username, role });
      return { id, username: user.username, role };
    });
  });

  addRemoval(api, audited, 'members', 'Remove a member', async (tx, id) => {
    const user = await requireMember(tx, tx.project, id);
    await removeMember(tx, tx.project, id);
    await withdrawLinksBy(tx, actorOf(user), tx.project);
    tx.record('member.removed', id, { username: user.username });
  });

  api.post(
    `${IN_PROJECT}/invitations`,
    creationRoute('Make an invitation link', WithRole, IssuedLink),
    async (request, reply) => {
      const { project } = request.params;
      const { role } = request.body;
      refuseApiKey(request);
      const issued = await audited(request, project, async (tx) => {
        const link = await issueLink(tx, publicUrl(), {
          kind: 'invitation',
          project,
          role,
          createdBy: tx.actor,
        });
        tx.record('invitation.created', link.id, { role });
        return link;
      });
      return reply.code(201).send(issued);
    },
  );

  api.get(
    `${IN_PROJECT}/invitations`,
    {
      config: admin,
      ...listRoute('List open invitations', PageQuery, OneTimeLink),
    },
    ({ params, query }) => listInvitations(db, params.project, query),
  );

  addRemoval(api, audited, 'invitations', 'Withdraw an invitation', withdrawInvitation);

  api.post(
    `${IN_PROJECT}/api-keys`,
    creationRoute('Create an API key', NewApiKey, ApiKey.extend({ key: z.string() })),
    async (request, reply) => {
      refuseApiKey(request);
      const created = await audited(request, request.params.project, (tx) => createApiKey(tx, request.body));
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/api-keys`,
    { config: admin, ...listRoute('List API keys', PageQuery, ApiKey) },
    ({ params, query }) => apiKeyStore.list(db, params.project, query, toApiKey, 'id'),
  );

  addRemoval(api, audited, 'api-keys', 'Revoke an API key', revokeApiKey);
}
