import {
  createPools,
  deletePools,
  NewPool,
  POOL_FIELDS,
  poolStore,
  requireMinimum,
  updatePools,
} from '../../detection/pools/pools.js';
import { pluck } from '../../support/collections.js';
import { changedFields } from '../diff.js';
import { withDurations } from '../durations.js';
import type { Kind } from '../kind.js';
import { idsOf } from '../kind.js';

export const pools: Kind<NewPool, string> = {
  noun: 'pool',
  schema: withDurations(NewPool),
  defaults: POOL_FIELDS.defaults,
  nameOf: ({ name }) => name,

  read: async ({ db, project }) =>
    (await poolStore.all(db, project)).map((row) => ({ row: row.id, item: POOL_FIELDS.fromRow(row) })),

  complete({ item, path }, _stored, { faults }) {
    faults.check(path, () => requireMinimum(item));
    return { ...POOL_FIELDS.defaults, ...item };
  },

  prepare: ({ creates, updates, deletes }) => ({
    async run({ tx }) {
      await createPools(tx, pluck(creates, 'item'));
      await updatePools(
        tx,
        updates.map(({ item, stored }) => ({ ...changedFields(stored.item, item), id: stored.row })),
      );
    },
    runLast: ({ tx, audit }) => deletePools(tx, audit, idsOf(deletes)),
  }),
};
