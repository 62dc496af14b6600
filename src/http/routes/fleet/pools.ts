import { PageQuery } from '../../../db/page.js';
import {
  createPool,
  deletePool,
  listPools,
  lockPool,
  NewPool,
  Pool,
  PoolChanges,
  updatePool,
} from '../../../detection/pools/pools.js';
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

export function poolRoutes(api: Api, { replica }: RouteContext): void {
  api.post(
    `${IN_PROJECT}/pools`,
    { schema: { summary: 'Add a pool', params: ProjectParams, body: NewPool, response: { 201: Pool } } },
    async (request, reply) => {
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const pool = await createPool(tx, params.project, body);
        record('pool.created', pool.id, body);
        return pool;
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/pools`,
    {
      schema: {
        summary: 'List pools',
        params: ProjectParams,
        querystring: PageQuery,
        response: { 200: pageOf(Pool) },
      },
    },
    ({ params, query }) => listPools(replica.db, params.project, query),
  );

  api.patch(
    `${IN_PROJECT}/pools/:id`,
    { schema: { summary: 'Change a pool', params: ItemParams, body: PoolChanges, response: { 200: Pool } } },
    (request) => {
      const { project, id } = request.params;
      return audited(replica, request, project, async (tx, record) => {
        record('pool.updated', id, request.body);
        return updatePool(tx, await lockPool(tx, project, id), request.body);
      });
    },
  );

  api.delete(
    `${IN_PROJECT}/pools/:id`,
    {
      schema: {
        summary: 'Remove a pool, which ends its open episode',
        params: ItemParams,
        response: { 204: NoContent },
      },
    },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        const pool = await lockPool(tx, project, id);
        await deletePool(tx, replica.audit, pool);
        record('pool.deleted', id, { name: pool.name });
      });
      return reply.code(204).send(null);
    },
  );
}
