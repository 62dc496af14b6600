import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../src/support/time.js';
import { type Cluster, type Defer, type Route, startCluster } from './cluster.js';
import { type Death, Fleet } from './fleet.js';
import { type Pager, startPager } from './pager.js';
import { judge, type StoredEpisode } from './verdict.js';
import { GaveUp, until } from './waiting.js';

export interface Scale {
  agents: number;
  timeoutSeconds: number;
  graceSeconds: number;
}

/** What a scenario acts on, and where it notes what it did and saw. */
export interface Stage extends Cluster {
  fleet: Fleet;
  /** The first always works. */
  pagers: Pager[];
  windowMs: number;
  crashes: number;
  takeoverMs?: number;
  breaches: string[];
}

export interface Scenario {
  routes?: Route[];
  faults(stage: Stage): Promise<unknown>;
}

const PAGERS = ['steady', 'second', 'third', 'fourth'];
const DEATH_EVERY_MS = 200;

/** Kills agents all through the faults. Most return once paged, and the rest only when the faults are over. */
async function whileAgentsDie(stage: Stage, scenario: Scenario) {
  const { fleet, pagers } = stage;
  let isOver = false;
  const isPaged = ({ agentId, from }: Death) =>
    pagers[0].anchors.get(agentId)?.some((anchor) => anchor >= from);
  const fate = async (death: Death) => {
    const staysDead = Math.random() < 0.3;
    const mayReturn = () => isPaged(death) && (isOver || !staysDead);
    while (!mayReturn()) await sleep(500, undefined, { ref: false });
  };
  const reaper = setInterval(() => fleet.killOne(fate), DEATH_EVERY_MS);
  try {
    await scenario.faults(stage);
  } finally {
    isOver = true;
    clearInterval(reaper);
  }
}

/** Waits until all is as before the faults, and gives the number of the last episode by then. */
async function recovery({ fleet, replicas, sql }: Stage) {
  await until('every death is paged', () => !fleet.isAnyoneDead);
  // Once an agent is heard again, no earlier fault can still get it paged.
  await fleet.allHeardSince(Date.now());
  for (const replica of replicas) await until('every replica is ready', () => replica.isReady());
  let lastSeq = 0;
  await until('every outage has ended and all is delivered', async () => {
    const [{ last, busy }] = await sql(`select (select max(seq)::int from agent_offline_alerts) as last,
      exists (select from agent_offline_alerts where "endedAt" is null) or exists (select from stillhere_outbox)
      or exists (select from stillhere_deliveries where "deliveredAt" is null) as busy`);
    lastSeq = last ?? 0;
    return !busy;
  });
  return lastSeq;
}

async function verdictOn(stage: Stage, lastSeq: number) {
  const { fleet, pagers, replicas, sql, crashes, takeoverMs } = stage;
  const episodes: StoredEpisode[] = await sql(`select id, "agentId", "lastSeen"::float8, "openedAt"::float8,
    ("timeoutMs" + "graceMs")::float8 as "windowMs" from agent_offline_alerts where seq <= ${lastSeq} order by seq`);
  const rows = await sql(`select action, details::json ->> 'episodeId' as id from stillhere_audit
    where action in ('agent.offline_detected', 'agent.recovered') order by seq`);
  const audited = rows.map(
    ({ action, id }) => `agent.${action === 'agent.recovered' ? 'online' : 'offline'} ${id}`,
  );
  const verdict = judge({ fleet, pagers, episodes, audited, crashes });

  const chain = await stage.verifyAudit();
  if (chain.code !== 0) verdict.breaches.push(chain.stdout + chain.stderr);
  // The server retries a deadlock, so only PostgreSQL's log shows that there was one.
  if (stage.postgres.readLog().includes('deadlock detected'))
    verdict.breaches.push('PostgreSQL found a deadlock');
  verdict.breaches.unshift(
    ...stage.breaches,
    ...fleet.badAnswers,
    ...replicas.flatMap(({ badExits }) => badExits),
  );
  return { ...verdict, takeoverMs };
}

/** Runs one scenario on a new installation. `defer` is given all that must be cleaned up, in order of creation. */
export async function runScenario(scenario: Scenario, scale: Scale, defer: Defer) {
  const { agents, timeoutSeconds, graceSeconds } = scale;
  const settings = {
    STILLHERE_AGENT_OFFLINE_TIMEOUT_SECONDS: String(timeoutSeconds),
    STILLHERE_AGENT_OFFLINE_ALERT_GRACE_SECONDS: String(graceSeconds),
  };
  const cluster = await startCluster(scenario.routes ?? ['direct', 'direct', 'direct'], settings, defer);
  const pagers = await Promise.all(PAGERS.map((name) => startPager(name, cluster, defer)));
  const fleet = new Fleet(cluster, (timeoutSeconds * SECOND) / 3);
  defer(() => fleet.stop());
  await fleet.start(agents);

  const windowMs = (timeoutSeconds + graceSeconds) * SECOND;
  const stage: Stage = { ...cluster, fleet, pagers, windowMs, crashes: 0, breaches: [] };
  let lastSeq = Number.MAX_SAFE_INTEGER;
  try {
    await whileAgentsDie(stage, scenario);
    lastSeq = await recovery(stage);
  } catch (error) {
    if (!(error instanceof GaveUp)) throw error;
    stage.breaches.push(error.message);
  }
  return verdictOn(stage, lastSeq);
}
