import { z } from 'zod';
import { IssuedLink, issueLink, withdrawLinksBy } from '../../../access/one-time-links.js';
import {
  actorOf,
  deleteUser,
  listUsers,
  requireUser,
  setInstanceAdmin,
  toUser,
  User,
} from '../../../access/users.js';
import { PageQuery } from '../../../db/page.js';
import { Name } from '../../../support/fields.js';
import type { Uses } from '../../api.js';
import { type Api, NoContent, pageOf } from '../../api.js';

const params = z.object({ id: Name });

export function userRoutes(api: Api, { db, publicUrl, audited }: Uses<'db' | 'publicUrl' | 'audited'>): void {
  api.get(
    '/api/v1/users',
    { schema: { summary: 'List users', querystring: PageQuery, response: { 200: pageOf(User) } } },
    ({ query }) => listUsers(db, query),
  );

  api.patch(
    '/api/v1/users/:id',
    {
      schema: {
        summary: 'Make a user an instance admin, or no longer one',
        params,
        body: z.strictObject({ instanceAdmin: z.boolean() }),
        response: { 200: User },
      },
    },
    (request) =>
      audited(request, null, async (tx) => {
        const { instanceAdmin } = request.body;
        const user = await setInstanceAdmin(tx, request.params.id, instanceAdmin);
        if (!instanceAdmin) await withdrawLinksBy(tx, actorOf(user));
        tx.record('user.updated', user.id, { username: user.username, instanceAdmin });
        return toUser(user);
      }),
  );

  api.delete(
    '/api/v1/users/:id',
    { schema: { summary: 'Remove a user', params, response: { 204: NoContent } } },
    async (request, reply) => {
      await audited(request, null, async (tx) => {
        const user = await deleteUser(tx, request.params.id);
        await withdrawLinksBy(tx, actorOf(user));
        tx.record('user.deleted', user.id, { username: user.username });
      });
      return reply.code(204).send(null);
    },
  );

  api.post(
    '/api/v1/users/:id/password-reset',
    {
      schema: {
        summary: 'Make a link with which a user sets a new password',
        params,
        response: { 201: IssuedLink },
      },
    },
    async (request, reply) => {
      const issued = await audited(request, null, async (tx) => {
        const { id, username } = await requireUser(tx, request.params.id);
        tx.record('user.reset_issued', id, { username });
        return issueLink(tx, publicUrl(), { kind: 'reset', userId: id, createdBy: tx.actor });
      });
      return reply.code(201).send(issued);
    },
  );
}
