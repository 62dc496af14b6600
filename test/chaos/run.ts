import { SECOND } from '../../src/support/time.js';
import { type Defer, type Route, startCluster } from './cluster.js';
import { type Death, Fleet } from './fleet/fleet.js';
import { addGateway, addReserve, addShortPool, poolsAreArmed } from './fleet/groups.js';
import { addFlakyJob, addForgetfulJob, addPunctualJob } from './fleet/jobs.js';
import { pageOfDeath, startPager, subscribePager } from './receivers/pager.js';
import type { Stage } from './stage.js';
import type { StoredEpisode } from './verdict/evidence.js';
import { judge } from './verdict/verdict.js';
import { GaveUp, until } from './waiting.js';

export interface Scale {
  agents: number;
  timeoutSeconds: number;
  graceSeconds: number;
  /** After a gap a missed run waits 15 s or more for a retry, which a short run has no time for. */
  missesRuns: boolean;
}

export interface Scenario {
  routes?: Route[];
  /** A smaller fleet, for faults that do not depend on its size. */
  agents?: number;
  /** It spends its time waiting for the clock, so the full run has it go beside the others. */
  mostlyWaits?: true;
  /** The notices that its faults give cause for. */
  notices?: string[];
  faults(stage: Stage): Promise<unknown>;
}

const PAGERS = ['steady', 'second', 'third', 'fourth'];
const DEATH_EVERY_MS = 200;

/** Adds every agent, pool and job, and gives the troubles that are to run beside the faults. */
async function populate(stage: Stage, agents: number, { missesRuns }: Scale) {
  const plots = [
    await addShortPool(stage),
    await addReserve(stage),
    await addGateway(stage),
    await addFlakyJob(stage),
  ];
  await addPunctualJob(stage);
  await stage.fleet.start(agents);
  await stage.fleet.allHeardSince(0);
  await poolsAreArmed(stage);
  return missesRuns ? [...plots, await addForgetfulJob(stage)] : plots;
}

/** Kills agents all through the faults. Most return once paged, and the rest only when the faults are over. */
async function whileAgentsDie(stage: Stage, scenario: Scenario) {
  const { fleet, pagers } = stage;
  const fate = async (death: Death) => {
    const staysDead = Math.random() < 0.3;
    const mayReturn = () => (stage.isOver || !staysDead) && pageOfDeath(pagers[0], death);
    while (!mayReturn()) await fleet.rest(500);
  };
  const reaper = setInterval(() => fleet.killOne(fate), DEATH_EVERY_MS);
  try {
    await scenario.faults(stage);
  } finally {
    stage.isOver = true;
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
      or exists (select from stillhere_deliveries where "deliveredAt" is null)
      or exists (select from stillhere_notices) as busy`);
    lastSeq = last ?? 0;
    return !busy;
  });
  return lastSeq;
}

async function verdictOn(stage: Stage, { notices = [] }: Scenario, lastSeq: number) {
  const { fleet, replicas, sql, takeoverMs } = stage;
  const episodes: StoredEpisode[] = await sql(`select id, "agentId", reason, "lastSeen"::float8,
    "openedAt"::float8, ("timeoutMs" + "graceMs")::float8 as "windowMs", "gapMs" is not null as "hasGap"
    from agent_offline_alerts where seq <= ${lastSeq} order by seq`);
  const rows = await sql(`select action, details::json ->> 'episodeId' as id from stillhere_audit
    where action in ('agent.offline_detected', 'agent.recovered') order by seq`);
  const audited = rows.map(
    ({ action, id }) => `agent.${action === 'agent.recovered' ? 'online' : 'offline'} ${id}`,
  );
  const verdict = judge({ ...stage, episodes, audited, notices });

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
  const { timeoutSeconds, graceSeconds } = scale;
  const settings = {
    STILLHERE_AGENT_OFFLINE_TIMEOUT_SECONDS: String(timeoutSeconds),
    STILLHERE_AGENT_OFFLINE_ALERT_GRACE_SECONDS: String(graceSeconds),
  };
  const cluster = await startCluster(scenario.routes ?? ['direct', 'direct', 'direct'], settings, defer);
  const pagers = await Promise.all(PAGERS.map((name) => startPager(name, defer)));
  await Promise.all(pagers.map((pager) => subscribePager(cluster, pager)));
  const fleet = new Fleet(cluster, (timeoutSeconds * SECOND) / 3);
  defer(() => fleet.stop());

  const windowMs = (timeoutSeconds + graceSeconds) * SECOND;
  const stage: Stage = {
    ...cluster,
    defer,
    fleet,
    troubles: [],
    pagers,
    guests: [],
    desks: [],
    windowMs,
    isOver: false,
    crashes: 0,
    breaches: [],
  };
  const plots = await populate(stage, scenario.agents ?? scale.agents, scale);
  let lastSeq = Number.MAX_SAFE_INTEGER;
  try {
    await Promise.all([whileAgentsDie(stage, scenario), ...plots.map((plot) => plot())]);
    lastSeq = await recovery(stage);
  } catch (error) {
    if (!(error instanceof GaveUp)) throw error;
    stage.breaches.push(error.message);
  }
  return verdictOn(stage, scenario, lastSeq);
}
