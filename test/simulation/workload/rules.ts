import { NewRule } from '../../../src/automation/rule.js';
import { createRules, switchAutomation, updateRules } from '../../../src/automation/rule-store.js';
import type { Database } from '../../../src/db/database.js';
import { SECOND } from '../../../src/support/time.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Firings, RuleRecord } from '../model/firings.js';
import { someSelector } from './fleet.js';
import { operate } from './operator.js';

/** Makes a webhook rule for each trigger, and works the kill switch and dry-run as the run goes on. */
export async function startRules({ context, keyring, receivers }: Cluster, db: Database, firings: Firings) {
  const { random, clock, features } = context;

  for (const trigger of [
    'worker.offline',
    'worker.online',
    ...(features.has('jobs') ? ['job.failed'] : []),
  ]) {
    const selector = someSelector(random);
    const breaker = { maxFirings: random.pick([1, 2, 100]), windowSeconds: random.pick([15, 3600]) };
    const url = receivers.add(trigger, (request) => firings.received(request));
    const input = NewRule.parse({
      name: trigger,
      trigger,
      conditions: { labels: selector },
      actions: [{ type: 'webhook', url }],
      dryRun: false,
      breaker,
    });
    const [{ id }] = await operate(db, (tx) => createRules(tx, keyring, [input]));
    const { maxFirings, windowSeconds } = breaker;
    const windowMs = windowSeconds * SECOND;
    const rule: RuleRecord = {
      id,
      name: trigger,
      trigger,
      selector,
      maxFirings,
      windowMs,
      drySince: undefined,
    };
    firings.rules.push(rule);
    if (random.chance(0.3)) context.nowAndThen(8 * SECOND, () => toggleDryRun(rule));
  }

  function toggleDryRun(rule: RuleRecord) {
    return operate(db, async (tx) => {
      const dryRun = rule.drySince === undefined;
      await updateRules(tx, keyring, [{ id: rule.id, dryRun }]);
      rule.drySince = dryRun ? clock.now() : undefined;
      context.note(dryRun ? 'dry-run starts' : 'dry-run ends', rule.name);
    });
  }

  if (random.chance(0.6)) return;
  context.nowAndThen(10 * SECOND, async () => {
    const resumed = await operate(db, (tx) => switchAutomation(tx, false).then(() => firings.stopped()));
    context.note('kill switch');
    await clock.sleep(random.between(0, 8 * SECOND));
    await operate(db, (tx) => switchAutomation(tx, true).then(resumed));
    context.note('rules resume');
  });
}
