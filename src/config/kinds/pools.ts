import {
  createPool,
  deletePool,
  lockPool,
  NewPool,
  toPool,
  updatePool,
} from '../../detection/pools/pools.js';
import { withDurations } from '../durations.js';
import type { Kind } from '../kind.js';

const DEFAULTS = { minCount: null, minShare: null, graceSeconds: null, labels: {}, pageMembers: false };

export const pools: Kind<NewPool, string> = {
  noun: 'pool',
  schema: withDurations(NewPool),
  defaults: DEFAULTS,
  nameOf: ({ name }) => name,

  async read({ db, project }) {
    const rows = await db.query
      .selectFrom('stillhere_pools')
      .selectAll()
      .where('project', '=', project)
      .orderBy('name')
      .execute();
    return rows
      .map(toPool)
      .map(({ id, name, selector, minCount, minShare, graceSeconds, labels, pageMembers }) => ({
        row: id,
        item: { name, selector, minCount, minShare, graceSeconds, labels, pageMembers },
      }));
  },

  settle({ item, path }, _stored, { faults }) {
    if (!item.minCount && !item.minShare) faults.add([...path, 'minCount'], 'give it, minShare or both');
    return { ...DEFAULTS, ...item };
  },

  prepare: ({ creates, updates, deletes }, { project }) => ({
    async run({ tx, audit, done }) {
      for (const { item, change } of creates) done(change, (await createPool(tx, project, item)).id);
      for (const { item, change, stored } of updates)
        done(change, (await updatePool(tx, await lockPool(tx, project, stored.row), item)).id);
      // All are locked first, because removing one can take the audit head's lock.
      const locked = [];
      for (const { change, stored } of deletes) {
        locked.push(await lockPool(tx, project, stored.row));
        done(change, stored.row);
      }
      for (const pool of locked) await deletePool(tx, audit, pool);
    },
  }),
};
