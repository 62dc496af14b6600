import { Refusal } from '../../../src/support/errors.js';
import { MINUTE, SECOND } from '../../../src/support/time.js';
import { unlessUnavailable } from './agent.js';
import type { Fleet } from './fleet.js';
import { addAgent, type Operator } from './operator.js';

/** More than one agent may have waiting. */
const FLOOD_SIZE = 105;

/** Starts what keeps pings from being stored: a restart, a database that refuses them, or a flood. */
export function startOrdeals(operator: Operator, fleet: Fleet) {
  const { context } = operator.cluster;
  if (context.ordeal === 'restart') context.spawn(() => restart(operator, fleet));
  if (context.ordeal === 'blindness') operator.perhaps(1, () => blind(operator), 8 * SECOND);
  if (!context.isRough) operator.perhaps(0.08, () => flood(operator), 6 * SECOND);
}

/** The only replica is away when the jobs are due, and workers say goodbye to nobody. */
async function restart({ cluster }: Operator, fleet: Fleet) {
  const { context, processes } = cluster;
  const { random, clock } = context;
  await clock.sleep(MINUTE - (clock.time % MINUTE) - random.between(300, SECOND));
  cluster.downUntil = clock.now() + random.between(3500, 6000);
  if (random.chance(0.5)) processes[0].crash();
  else await processes[0].stop();
  for (const worker of random.some(fleet.agents({ pool: 'web' }).filter(({ record }) => record.running))) {
    worker.die();
    await worker.sayGoodbye();
  }
}

function blind({ cluster }: Operator) {
  const { context, history } = cluster;
  const ms = context.random.pick([6, 38, 38]) * SECOND;
  context.note('heartbeats cannot be stored', `for ${ms} ms`);
  cluster.blindUntil = context.clock.now() + ms;
  history.blinded(ms);
}

/** Its timeout is longer than any run, so that only what it does to others shows. */
async function flood(operator: Operator) {
  const { context, history, processes } = operator.cluster;
  const { hash } = await operator.run((tx) => addAgent(tx, { id: 'flood-1', timeoutSeconds: 3600 }));
  const ping = { isPost: true, signal: { kind: 'success', runId: 'again' } } as const;
  let refused = 0;
  const count = (error: unknown) =>
    error instanceof Refusal && error.kind === 'too_many' ? refused++ : unlessUnavailable(error);
  history.floodedAt = history.now;
  await processes[0].serve(({ ingest }) =>
    Promise.all(Array.from({ length: FLOOD_SIZE }, () => ingest.receive({ hash }, ping).catch(count))),
  );
  context.note('flood', `${refused} signals refused`);
  if (refused === 0)
    context.fail('rule 8', `one agent had ${FLOOD_SIZE} signals waiting, and none was refused`);
}
