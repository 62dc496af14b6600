import { NewRule } from '../../../src/automation/rule.js';
import { createRules, switchAutomation, updateRules } from '../../../src/automation/rule-store.js';
import { SECOND } from '../../../src/support/time.js';
import type { RuleRecord } from '../checker/firings.js';
import { someSelector } from './labels.js';
import type { Operator } from './operator.js';

/** Makes a webhook rule for each trigger, and works the kill switch and dry-run as the run goes on. */
export async function startRules(operator: Operator) {
  const { context, keyring, receivers } = operator.cluster;
  const { firings } = operator.checker;
  const { random, clock } = context;

  for (const trigger of ['worker.offline', 'worker.online', 'job.failed'].filter(() => random.chance(0.7))) {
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
    const [{ id }] = await operator.run((tx) => createRules(tx, keyring, [input]));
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
    return operator.run(async (tx) => {
      const dryRun = rule.drySince === undefined;
      await updateRules(tx, keyring, [{ id: rule.id, dryRun }]);
      rule.drySince = dryRun ? clock.now() : undefined;
      context.note(dryRun ? 'dry-run starts' : 'dry-run ends', rule.name);
    });
  }

  if (random.chance(0.6)) return;
  context.nowAndThen(10 * SECOND, async () => {
    const resumed = await operator.run((tx) => switchAutomation(tx, false).then(() => firings.stopped()));
    context.note('kill switch');
    await clock.sleep(random.between(0, 8 * SECOND));
    await operator.run((tx) => switchAutomation(tx, true).then(resumed));
    context.note('rules resume');
  });
}
