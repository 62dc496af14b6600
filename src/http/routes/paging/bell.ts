import { z } from 'zod';
import { PageQuery } from '../../../db/page.js';
import { BellItem, listBell, markRead } from '../../../paging/bell.js';
import type { Api, Uses } from '../../api.js';
import { IN_PROJECT, NoContent, ProjectParams, pageOf } from '../../api.js';
import { principalOf } from '../../authentication.js';

export function bellRoutes(api: Api, { db }: Uses<'db'>): void {
  api.get(
    `${IN_PROJECT}/notifications`,
    {
      schema: {
        summary: "List the bell's items",
        params: ProjectParams,
        querystring: PageQuery,
        response: { 200: pageOf(BellItem) },
      },
    },
    ({ params, query }) => listBell(db, params.project, query),
  );

  api.post(
    `${IN_PROJECT}/notifications/read`,
    {
      config: { access: 'viewer' },
      schema: {
        summary: "Mark the bell's items as read, up to this one",
        params: ProjectParams,
        body: z.strictObject({ upTo: z.number().int().min(0) }),
        response: { 204: NoContent },
      },
    },
    async (request, reply) => {
      const { user } = principalOf(request);
      if (user) await db.write((tx) => markRead(tx, request.params.project, user.id, request.body.upTo));
      return reply.code(204).send(null);
    },
  );
}
