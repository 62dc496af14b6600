import { PageQuery } from '../../../db/page.js';
import {
  createPools,
  deletePools,
  NewPool,
  Pool,
  PoolChanges,
  poolStore,
  toPool,
  updatePools,
} from '../../../detection/pools/pools.js';
import { single } from '../../../support/collections.js';
import type { Uses } from '../../api.js';
import { type Api, addRemoval, changeRoute, creationRoute, IN_PROJECT, listRoute } from '../../api.js';

export function poolRoutes(api: Api, { db, audit, audited }: Uses<'db' | 'audit' | 'audited'>): void {
  api.post(`${IN_PROJECT}/pools`, creationRoute('Add a pool', NewPool, Pool), async (request, reply) => {
    const created = await audited(request, request.params.project, (tx) => createPools(tx, [request.body]));
    return reply.code(201).send(single(created));
  });

  api.get(`${IN_PROJECT}/pools`, listRoute('List pools', PageQuery, Pool), ({ params, query }) =>
    poolStore.list(db, params.project, query, toPool, 'name'),
  );

  api.patch(`${IN_PROJECT}/pools/:id`, changeRoute('Change a pool', PoolChanges, Pool), async (request) => {
    const { project, id } = request.params;
    return single(await audited(request, project, (tx) => updatePools(tx, [{ ...request.body, id }])));
  });

  addRemoval(api, audited, 'pools', 'Remove a pool, which ends its open episode', (tx, id) =>
    deletePools(tx, audit, [id]),
  );
}
