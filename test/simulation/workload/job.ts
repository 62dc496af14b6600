import { NewAgent } from '../../../src/agents/fields.js';
import type { Database } from '../../../src/db/database.js';
import { MINUTE, SECOND } from '../../../src/support/time.js';
import type { Cluster } from '../cluster/cluster.js';
import { JobRecord } from '../model/job.js';
import type { Outages } from '../model/outages.js';
import { RETRY_MS, unlessUnavailable } from './agent.js';
import { addAgent, operate } from './operator.js';

const [GRACE_SECONDS, MAX_RUN_SECONDS] = [2, 4];

/** A job that is due each minute. It succeeds once, and then stops, hangs, or has runs of every outcome. */
export async function startJob(cluster: Cluster, db: Database, outages: Outages, id: string) {
  const { context, history, processes, settings } = cluster;
  const { random, clock } = context;
  const labels = { zone: 'b' };
  const { timeoutMs } = settings.defaults;
  const record = new JobRecord(
    history,
    id,
    labels,
    timeoutMs,
    GRACE_SECONDS * SECOND,
    MAX_RUN_SECONDS * SECOND,
  );
  const input = NewAgent.parse({
    id,
    labels,
    schedule: { cron: '* * * * *', timeZone: 'UTC' },
    graceSeconds: GRACE_SECONDS,
    maxRunSeconds: MAX_RUN_SECONDS,
  });
  const hash = await operate(db, async (tx) => {
    const agent = await addAgent(tx, input);
    outages.subjects.set(agent.key, record);
    return agent.hash;
  });

  async function report(kind: 'start' | 'success' | 'failure', runId = '') {
    const acknowledged = record.sent(kind, runId);
    const ping = { isPost: true, signal: { kind, runId: runId || 'unpaired' } };
    const send = () => random.pick(processes).serve(({ ingest }) => ingest.receive({ hash }, ping));
    while (!(await send().catch(unlessUnavailable))) await clock.sleep(RETRY_MS);
    acknowledged();
    context.note(`job ${kind}`, `${id} ${runId}`);
  }

  async function live() {
    await clock.sleep(500);
    await report('success');
    const fate = random.pick(['stops', 'hangs', 'runs', 'runs']);
    if (fate === 'hangs') {
      await clock.sleep(random.between(0, 15 * SECOND));
      await report('start', 'hung');
      // An overlapping run that succeeds must not hide the one that hangs.
      if (history.disturbedUntil < clock.now()) await report('success');
    }
    record.stopped = fate !== 'runs';
    if (record.stopped) return;
    for (let run = 1; context.stormy; run++) {
      await report('start', `run-${run}`);
      await clock.sleep(random.between(0, 1.5 * record.maxRunMs));
      await report(random.pick(['success', 'failure']), `run-${run}`);
      await clock.sleep(random.between(0, 3 * SECOND));
    }
    record.regular = true;
    for (;;) {
      await clock.sleep(MINUTE - (clock.time % MINUTE));
      await report('success');
    }
  }
  context.spawn(live);
}
