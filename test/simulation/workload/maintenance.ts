import { DEFAULT_PROJECT } from '../../../src/agents/projects.js';
import { AuditLog } from '../../../src/audit/log.js';
import type { Database } from '../../../src/db/database.js';
import { createPools, deletePools, poolStore } from '../../../src/detection/pools/pools.js';
import { createSilences, endSilence } from '../../../src/paging/holds/silences.js';
import { SECOND } from '../../../src/support/time.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Model } from '../model/model.js';
import { PoolRecord } from '../model/pool.js';
import { someSelector } from './fleet.js';
import { operate } from './operator.js';

/** Makes a pool of one zone, and now and then removes it again. */
export async function startPool(cluster: Cluster, db: Database, { outages, holds }: Model) {
  const { context, history, keyring, settings } = cluster;
  const { random, clock } = context;
  const [selector, minCount, graceSeconds] = [{ zone: 'a' }, random.between(1, 2), random.pick([0, 2])];
  const { timeoutMs } = settings.defaults;
  const record = new PoolRecord(history, outages, selector, minCount, timeoutMs, graceSeconds * SECOND);
  const { id } = await operate(db, async (tx) => {
    const [pool] = await createPools(tx, [{ name: 'pool', selector, minCount, graceSeconds }]);
    outages.subjects.set(-(await poolStore.require(tx, DEFAULT_PROJECT, pool.id)).key, record);
    return pool;
  });
  holds.pool = record;
  context.note('pool added', JSON.stringify({ minCount, graceSeconds }));
  if (random.chance(0.85)) return;
  context.spawn(async () => {
    await clock.sleep(random.between(10 * SECOND, 25 * SECOND));
    await operate(db, async (tx) => {
      await deletePools(tx, new AuditLog(keyring), [id]);
      record.removed = true;
    });
    context.note('pool removed');
  });
}

/** Silences some agents for a while, and sometimes ends that early. */
export function startSilences({ context }: Cluster, db: Database, { holds }: Model) {
  const { random, clock } = context;
  context.nowAndThen(7 * SECOND, async () => {
    const input = { selector: someSelector(random), reason: 'work', durationSeconds: random.between(1, 10) };
    const { id, silence } = await operate(db, async (tx) => {
      const [created] = await createSilences(tx, [input]);
      const window = {
        selector: input.selector,
        start: clock.time,
        end: clock.time + input.durationSeconds * SECOND,
      };
      holds.silences.push(window);
      return { id: created.id, silence: window };
    });
    context.note('silence starts', JSON.stringify(input));
    await clock.sleep(random.between(0, 12 * SECOND));
    await operate(db, async (tx) => {
      if (clock.time >= silence.end) return;
      await endSilence(tx, id);
      silence.end = clock.time;
      context.note('silence ends early');
    });
  });
}
