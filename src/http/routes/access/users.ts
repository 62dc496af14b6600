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
import { type Api, audited, NoContent, pageOf, type RouteContext } from '../../api.js';
import { principalOf } from '../../authentication.js';

const params = z.object({ id: Name });

export function userRoutes(api: Api, context: RouteContext): void {
  const { replica } = context;

  api.get(
    '/api/v1/users',
    { schema: { summary: 'List users', querystring: PageQuery, response: { 200: pageOf(User) } } },
    ({ query }) => listUsers(replica.db, query),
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
      audited(replica, request, null, async (tx, record) => {
        const { instanceAdmin } = request.body;
        const user = await setInstanceAdmin(tx, request.params.id, instanceAdmin);
        if (!instanceAdmin) await withdrawLinksBy(tx, actorOf(user));
        record('user.updated', user.id, { username: user.username, instanceAdmin });
        return toUser(user);
      }),
  );

  api.delete(
    '/api/v1/users/:id',
    { schema: { summary: 'Remove a user', params, response: { 204: NoContent } } },
    async (request, reply) => {
      await audited(replica, request, null, async (tx, record) => {
        const user = await deleteUser(tx, request.params.id);
        await withdrawLinksBy(tx, actorOf(user));
        record('user.deleted', user.id, { username: user.username });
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
      const issued = await audited(replica, request, null, async (tx, record) => {
        const { id, username } = await requireUser(tx, request.params.id);
        record('user.reset_issued', id, { username });
        return issueLink(tx, context.publicUrl(), {
          kind: 'reset',
          userId: id,
          createdBy: principalOf(request).actor,
        });
      });
      return reply.code(201).send(issued);
    },
  );
}
