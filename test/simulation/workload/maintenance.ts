import { AuditLog } from '../../../src/audit/log.js';
import { createPools, deletePools, updatePools } from '../../../src/detection/pools/pools.js';
import { createSilences, endSilence } from '../../../src/paging/holds/silences.js';
import { SECOND } from '../../../src/support/time.js';
import { PoolRecord, type PoolSettings } from '../checker/truth/pool.js';
import type { Silence } from '../checker/truth/silences.js';
import type { Labels } from '../checker/truth/subject.js';
import { someSelector, TEAMS } from './labels.js';
import type { Operator } from './operator.js';

/** Makes a pool with a share and one with a count, once their members have started. */
export async function startPools(operator: Operator) {
  const { random, clock } = operator.cluster.context;
  await clock.sleep(1500);
  if (random.chance(0.85))
    await startPool(operator, 'web', () => ({
      minShare: random.pick([0.5, 0.75, 1]),
      expected: random.pick([null, null, null, 3]),
    }));
  if (random.chance(0.6)) await startPool(operator, 'db', () => ({ minCount: random.between(1, 2) }));
}

async function startPool(operator: Operator, name: string, someMinimum: () => PoolSettings) {
  const { context, history, keyring, settings } = operator.cluster;
  const { random } = context;
  const selector = { pool: name };
  const labels: Labels = random.chance(0.5) ? {} : { team: random.pick(TEAMS) };
  const chosen = { ...someMinimum(), pageMembers: random.chance(0.1) };
  const graceSeconds = random.pick([0, 2, 2, 4]);
  const stableSeconds = random.pick([null, null, 5]);
  const input = { name, selector, labels, graceSeconds, stableSeconds, ...chosen };
  const [graceMs, stableMs] = [graceSeconds * SECOND, (stableSeconds ?? graceSeconds) * SECOND];
  const { timeoutMs } = settings.defaults;
  const record = new PoolRecord(
    history,
    `Pool ${name}`,
    selector,
    labels,
    chosen,
    timeoutMs,
    graceMs,
    stableMs,
  );
  const [{ id }] = await operator.run((tx) => {
    operator.checker.world.add(record);
    return createPools(tx, [input]);
  });
  context.note('pool added', JSON.stringify(input));
  const edit = () =>
    operator.run(async (tx) => {
      if (record.removed) return;
      const changes = random.chance(0.7)
        ? someMinimum()
        : { pageMembers: !record.settings.current.pageMembers };
      await updatePools(tx, [{ id, ...changes }]);
      record.settings.set({ ...record.settings.current, ...changes });
      context.note('pool edited', `${name} ${JSON.stringify(changes)}`);
    });
  const remove = () =>
    operator.run(async (tx) => {
      await deletePools(tx, new AuditLog(keyring), [id]);
      record.removed = true;
      context.note('pool removed', name);
    });
  operator.perhaps(0.1, edit, 10 * SECOND);
  operator.perhaps(0.08, remove, 12 * SECOND);
}

/** Silences some agents once or each minute, and sometimes ends that early. */
export function startSilences(operator: Operator) {
  const { random } = operator.cluster.context;
  operator.perhaps(0.35, () => silence(operator, false));
  operator.perhaps(0.1, () => silence(operator, false));
  if (random.chance(0.15)) operator.cluster.context.spawn(() => silence(operator, true));
}

async function silence(operator: Operator, recurs: boolean) {
  const { context } = operator.cluster;
  const { random, clock } = context;
  const selector = random.chance(0.15) ? { pool: 'web' } : someSelector(random);
  const durationSeconds = random.between(1, 12);
  const schedule = recurs ? { cron: '* * * * *', timeZone: 'UTC' } : undefined;
  const input = { selector, reason: 'work', durationSeconds, schedule };
  const { id, record } = await operator.run(async (tx) => {
    const [created] = await createSilences(tx, [input]);
    const [start, ms] = [clock.time, durationSeconds * SECOND];
    const made: Silence = {
      selector,
      start,
      ...(recurs ? { end: Infinity, eachMinuteMs: ms } : { end: start + ms }),
    };
    operator.checker.world.silences.all.push(made);
    return { id: created.id, record: made };
  });
  context.note(recurs ? 'silence recurs' : 'silence starts', JSON.stringify(input));
  await clock.sleep(recurs ? random.between(10 * SECOND, 40 * SECOND) : random.between(0, 20 * SECOND));
  await operator.run(async (tx) => {
    if (clock.time >= record.end) return;
    await endSilence(tx, id);
    record.end = clock.time;
    context.note('silence ends early');
  });
}
