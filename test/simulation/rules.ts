import { DEFAULT_PROJECT } from '../../src/agents/projects.js';
import { NewRule } from '../../src/automation/rule.js';
import { createRule, lockRule, switchAutomation, updateRule } from '../../src/automation/rule-store.js';
import type { Database } from '../../src/db/database.js';
import { SECOND } from '../../src/support/time.js';
import type { Cluster } from './cluster.js';
import { someSelector } from './fleet.js';
import type { Firings, RuleRecord } from './model/firings.js';

/** Makes a webhook rule for each trigger, and works the kill switch and dry-run as the run goes on. */
export async function startRules({ context, keyring, receivers }: Cluster, db: Database, firings: Firings) {
  const { random, clock, features } = context;
  const author = { keyring, trusted: false };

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
    const { id } = await db.write((tx) => createRule(tx, author, DEFAULT_PROJECT, input));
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
    return db.write(async (tx) => {
      const dryRun = rule.drySince === undefined;
      await updateRule(tx, author, await lockRule(tx, DEFAULT_PROJECT, rule.id), { dryRun });
      rule.drySince = dryRun ? clock.now() : undefined;
      context.note(dryRun ? 'dry-run starts' : 'dry-run ends', rule.name);
    });
  }

  if (random.chance(0.6)) return;
  context.nowAndThen(10 * SECOND, async () => {
    const resumed = await db.write((tx) =>
      switchAutomation(tx, DEFAULT_PROJECT, false).then(() => firings.stopped()),
    );
    context.note('kill switch');
    await clock.sleep(random.between(0, 8 * SECOND));
    await db.write((tx) => switchAutomation(tx, DEFAULT_PROJECT, true).then(resumed));
    context.note('rules resume');
  });
}
