import { verifyAudit } from '../../src/audit/verify.js';
import { serverSettings } from '../../src/cli/settings.js';
import { migrate } from '../../src/db/migrate.js';
import { Keyring } from '../../src/support/keyring.js';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { Cluster } from './cluster/cluster.js';
import { SharedDatabase } from './cluster/database.js';
import { Receivers } from './cluster/receivers.js';
import { Context, type Tracing } from './context.js';
import { type AuditRow, checkAuditRows } from './model/audit.js';
import { History } from './model/history.js';
import { Model } from './model/model.js';
import { Scheduler } from './scheduler.js';
import { Fleet } from './workload/fleet.js';
import { startJob } from './workload/job.js';
import { startPool, startSilences } from './workload/maintenance.js';
import { startRules } from './workload/rules.js';
import { startSubscriptions } from './workload/subscriptions.js';

const STORM_MS = 25 * SECOND;
const TICK_MS = 250;
/** Calm time after the last thing that was owed, in which a stray repeat would show. */
const LINGER_MS = 1500;
const GIVE_UP_MS = 5 * MINUTE;

const keyring = new Keyring('the-secret-of-the-simulation');
const defaultSettings = serverSettings({});
const template = new SharedDatabase(new Scheduler());
await migrate(template.connect());
const image = template.image();

async function play(context: Context, database: SharedDatabase) {
  const { random, clock, features } = context;
  const settings = {
    ...defaultSettings,
    defaults: { timeoutMs: 6 * SECOND, graceMs: random.pick([0, SECOND, 3 * SECOND]) },
    sweepMs: random.pick([2, 5, 10]) * SECOND,
    maxEpisodesPerSweep: random.pick([1, 2, 100, 100]),
    ephemeralRetentionMs: 5 * SECOND,
  };
  context.note(
    'settings',
    JSON.stringify({ ...settings.defaults, sweepMs: settings.sweepMs, features: [...features] }),
  );
  const history = new History(context);
  const model = new Model(history, database, settings.sweepMs);
  const { outages, firings } = model;
  // A job's first success then comes too early to meet the next minute's slot.
  clock.step(27 * SECOND);

  const cluster = new Cluster(context, database, keyring, settings, history, new Receivers(context));
  const operator = database.connect();
  await startSubscriptions(cluster, operator, model);
  if (features.has('rules')) await startRules(cluster, operator, firings);
  if (features.has('pool')) await startPool(cluster, operator, model);
  if (features.has('silences')) startSilences(cluster, operator, model);
  if (features.has('jobs'))
    for (const id of ['job-0', 'job-1']) await startJob(cluster, operator, outages, id);
  await new Fleet(cluster, operator, outages).start();
  cluster.start();

  for (let owedAtCalm = 0; history.calmMs - owedAtCalm < LINGER_MS; ) {
    await clock.sleep(TICK_MS);
    history.passed(
      TICK_MS,
      cluster.processes.some(({ isHealthy }) => isHealthy),
    );
    if (context.stormy && clock.now() >= STORM_MS) {
      context.stormy = false;
      context.note('faults stop');
    }
    const awaited = model.check();
    if (awaited.length > 0) owedAtCalm = history.calmMs;
    if (clock.now() > GIVE_UP_MS)
      context.fail('no missed page', `the run never came to rest: ${awaited.join(', ')}`);
  }

  await operator.write(async (tx) => {
    checkAuditRows(
      context,
      outages,
      firings,
      database.read<AuditRow>('select action, details from stillhere_audit'),
    );
    const chain = await verifyAudit(tx, keyring);
    if (!chain.ok) context.fail('audit', `row ${chain.firstBadRow}: ${chain.reason}`);
  });
}

/** Plays one seed: a storm of faults, then calm until all that is owed has arrived. Runs cannot overlap. */
export async function simulate(seed: number, tracing: Tracing = {}) {
  const context = new Context(seed, tracing);
  const database = new SharedDatabase(context.clock, image);
  const restoreNode = context.takeOverNode();
  let finished = false;
  try {
    context.spawn(async () => {
      await play(context, database);
      finished = true;
    });
    await context.clock.runUntil(() => finished || context.violation !== undefined);
  } finally {
    restoreNode();
    database.close();
  }
  return { violation: context.violation, counts: context.counts, simulatedMs: context.clock.now() };
}

export type Simulate = typeof simulate;
