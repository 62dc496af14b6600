import { NewAgent } from '../../../src/agents/fields.js';
import { Heartbeats } from '../../../src/agents/heartbeats/group-commit.js';
import { MINUTE, SECOND } from '../../../src/support/time.js';
import { JobRecord } from '../checker/truth/job.js';
import { RETRY_MS, unlessUnavailable } from './agent.js';
import { someLabels } from './labels.js';
import { addAgent, type Operator } from './operator.js';

const MAX_RUN_SECONDS = 4;
const FATES = [
  'never runs',
  'stops',
  'stops',
  'hangs',
  'runs',
  'runs',
  'runs',
  'flaps',
  'flaps',
  'is late',
  'is regular',
  'is regular',
] as const;
type Fate = (typeof FATES)[number] | 'pings once';

/** Adds jobs that are due each minute, at the start of one. Some then miss the next slot, hang or fail. */
export async function startJobs(operator: Operator) {
  const { random, ordeal } = operator.cluster.context;
  const isCrowd = random.chance(0.03);
  const shared = random.pick(FATES);
  for (let number = isCrowd ? 6 : 2; number > 0; number--) {
    const fate = isCrowd || random.chance(0.3) ? shared : random.pick(FATES);
    await startJob(operator, number, ordeal === 'restart' && random.chance(0.7) ? 'pings once' : fate);
  }
}

async function startJob(operator: Operator, number: number, fate: Fate) {
  const { context, history, processes, settings } = operator.cluster;
  const { random, clock } = context;
  const [id, labels, graceSeconds] = [`job-${number}`, someLabels(random), random.pick([2, 2, 7])];
  const { timeoutMs } = settings.defaults;
  const record = new JobRecord(
    history,
    id,
    labels,
    timeoutMs,
    graceSeconds * SECOND,
    MAX_RUN_SECONDS * SECOND,
  );
  const schedule = { cron: '* * * * *', timeZone: 'UTC' };
  const input = NewAgent.parse({ id, labels, schedule, graceSeconds, maxRunSeconds: MAX_RUN_SECONDS });
  const { key, hash } = await operator.run((tx) => addAgent(tx, input));
  operator.checker.world.add(record, key);
  context.note('job added', JSON.stringify({ id, labels, graceSeconds, fate }));
  if (fate !== 'never runs') {
    const stored = record.sent('success', '');
    await new Heartbeats(operator.db, clock).beat(key);
    stored();
  }

  async function report(kind: 'start' | 'success' | 'failure', runId = '') {
    const exitCode = kind === 'failure' ? random.pick([1, 20 * number + record.failures.length]) : undefined;
    const acknowledged = record.sent(kind, runId, `Exit code ${exitCode}.`);
    const ping = { isPost: true, signal: { kind, runId: runId || 'unpaired', exitCode } };
    const send = () => random.pick(processes).serve(({ ingest }) => ingest.receive({ hash }, ping));
    while (!(await send().catch(unlessUnavailable))) {
      record.wasRefused ||= kind === 'success';
      await clock.sleep(RETRY_MS);
    }
    acknowledged();
    context.note(`job ${kind}`, `${id} ${runId} ${exitCode ?? ''}`);
  }

  async function hang() {
    await report('start', 'hung');
    // An overlapping run that succeeds must not hide the one that hangs.
    if (history.disturbedUntil < clock.now() && random.chance(0.5)) await report('success');
  }

  async function run(runId: string) {
    await report('start', runId);
    await clock.sleep(random.between(0, 1.5 * record.maxRunMs));
    await report(random.pick(['success', 'failure', 'failure']), runId);
  }

  const untilSlot = () => clock.sleep(MINUTE - (clock.time % MINUTE));

  async function flap() {
    for (let times = random.between(2, 4); times > 0; times--)
      for (const kind of ['failure', 'success'] as const) {
        await report(kind);
        await clock.sleep(random.between(300, 2 * SECOND));
      }
  }

  /** Its success falls in the restart, and is not sent again. It may have reported its start just before. */
  async function losePing() {
    await clock.sleep(MINUTE - (clock.time % MINUTE) - 1500);
    if (random.chance(0.3)) await report('start');
    await untilSlot();
    record.lostPing = { at: clock.now(), nextOwed: clock.time + MINUTE };
    context.note('job success lost', id);
  }

  async function live() {
    await clock.sleep(
      random.between(3 * SECOND, fate === 'hangs' || fate === 'runs' ? 14 * SECOND : 3 * SECOND),
    );
    if (fate === 'hangs') await hang();
    // With the slowest database, flapping outruns routing, and no bound holds on how old a message's facts are.
    if (fate === 'flaps' && context.latencyMs < 200) await flap();
    if (fate === 'pings once') await losePing();
    for (let runs = fate === 'runs' ? random.between(1, 3) : 0; runs > 0 && context.stormy; runs--) {
      await run(`run-${runs}`);
      await clock.sleep(random.between(0, 3 * SECOND));
    }
    if (fate === 'is late') {
      await untilSlot();
      await clock.sleep(record.graceMs + random.between(0, 6 * SECOND));
      await report(random.pick(['success', 'failure']));
    }
    record.stopped =
      ['never runs', 'stops', 'hangs'].includes(fate) || (fate === 'pings once' && random.chance(0.6));
    record.regular = !record.stopped;
    while (record.regular) {
      await untilSlot();
      await report('success');
    }
  }
  context.spawn(live);
}
