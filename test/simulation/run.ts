import { verifyAudit } from '../../src/audit/verify.js';
import { serverSettings } from '../../src/cli/settings.js';
import { migrate } from '../../src/db/migrate.js';
import { Keyring } from '../../src/support/keyring.js';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { Checker } from './checker/checker.js';
import { History, TICK_MS } from './checker/truth/history.js';
import { Cluster } from './cluster/cluster.js';
import { SharedDatabase } from './cluster/database.js';
import { Receivers } from './cluster/receivers.js';
import { Context, type RunOptions } from './context.js';
import { Fleet } from './workload/fleet.js';
import { startJobs } from './workload/jobs.js';
import { startPools, startSilences } from './workload/maintenance.js';
import { Mishaps } from './workload/mishaps.js';
import { Operator, STORM_MS } from './workload/operator.js';
import { startOrdeals } from './workload/ordeals.js';
import { startRules } from './workload/rules.js';
import { startSubscriptions } from './workload/subscriptions.js';

/** Calm time after the last thing that was owed, in which a stray repeat would show. */
const LINGER_MS = 1500;
const GIVE_UP_MS = 4 * MINUTE;

const keyring = new Keyring('the-secret-of-the-simulation');
const defaultSettings = serverSettings({});
const database = new SharedDatabase();
await migrate(database.connect());

async function setUp(context: Context) {
  const { random, clock, hasFaults, ordeal, pollsLateMs } = context;
  const settings = {
    ...defaultSettings,
    defaults: { timeoutMs: 6 * SECOND, graceMs: random.pick([0, SECOND, 3 * SECOND]) },
    sweepMs: random.pick([2, 5, 10]) * SECOND,
    maxEpisodesPerSweep: random.pick([1, 2, 100, 100, 100, 100]),
    ephemeralRetentionMs: random.pick([5, 5, 3600]) * SECOND,
  };
  const { defaults, sweepMs, ephemeralRetentionMs } = settings;
  context.note(
    'settings',
    JSON.stringify({ ...defaults, sweepMs, ephemeralRetentionMs, hasFaults, ordeal, pollsLateMs }),
  );
  const history = new History(context);
  const checker = new Checker(history, (query) => database.read(query), sweepMs);
  database.onCommit = (beganAt, writes) => checker.observe(beganAt, writes);
  const cluster = new Cluster(context, database, keyring, settings, history, new Receivers(context));
  const operator = new Operator(cluster, checker);

  // Jobs last ran just after a slot, and the replicas start when the next is near.
  clock.step(SECOND);
  await startJobs(operator);
  clock.step(MINUTE - random.between(7 * SECOND, 20 * SECOND));
  await startSubscriptions(operator);
  if (random.chance(0.25)) await startRules(operator);
  const fleet = new Fleet(operator);
  await fleet.start();
  new Mishaps(operator, fleet).start();
  startOrdeals(operator, fleet);
  startSilences(operator);
  context.spawn(() => startPools(operator));
  cluster.start();
  return operator;
}

async function play(context: Context) {
  const { clock } = context;
  const { cluster, checker, db } = await setUp(context);
  const { history } = cluster;
  for (let owedAtCalm = 0; history.calmMs - owedAtCalm < LINGER_MS;) {
    await clock.sleep(TICK_MS);
    history.ticked(cluster.processes.some(({ isHealthy }) => isHealthy));
    if (context.stormy && clock.now() >= STORM_MS) {
      context.stormy = false;
      context.note('faults stop');
    }
    const awaited = checker.tick();
    if (context.stormy || awaited.length > 0) owedAtCalm = history.calmMs;
    if (clock.now() > GIVE_UP_MS + (context.ordeal === 'dead receiver' ? 6 * MINUTE : 0))
      return context.fail('rule 7', `the run never came to rest: ${awaited.join(', ')}`);
  }
  await db.write(async (tx) => {
    checker.checkAudit();
    const chain = await verifyAudit(tx, keyring);
    if (!chain.ok) context.fail('audit', `row ${chain.firstBadRow}: ${chain.reason}`);
  });
}

/** Plays one seed: a storm of faults, then calm until all that is owed has arrived. Runs cannot overlap. */
export async function simulate(seed: number, options: RunOptions = {}) {
  const context = new Context(seed, options);
  const { violations, counts, clock } = context;
  const restoreDatabase = database.lendTo(clock);
  const restoreNode = context.takeOverNode();
  let finished = false;
  try {
    context.spawn(() => play(context).finally(() => clock.after(0, () => (finished = true))));
    if (!(await clock.runUntil(() => finished || (violations.length > 0 && !options.keepGoing))))
      context.fail('no crash', 'a loop spins with no time passing');
  } finally {
    restoreNode();
    restoreDatabase();
  }
  return { violations, counts, simulatedMs: clock.now() };
}

export type Simulate = typeof simulate;
