import { addDesk, type Stage } from '../stage.js';
import { until } from '../waiting.js';
import { allThrough, goThrough } from './troubles.js';

const POOL_SIZE = 10;
const POOL_MINIMUM = 6;
const SPARES = 2;
const CHILDREN = 5;

function idsOf(prefix: string, count: number) {
  return Array.from({ length: count }, (_value, index) => `${prefix}-${index}`);
}

/** The members of the pool that never falls short, less those that are dead. */
export const LIVING_RESERVE = idsOf('reserve', POOL_SIZE).slice(SPARES);

/** Agents that die and return together. */
function groupOf({ fleet, sql }: Stage, ids: string[]) {
  let release = () => {};
  return {
    /** No receiver hears of a held agent, so only its episode shows that it has had its chance to page. */
    die: async () => {
      const released = new Promise<void>((resolve) => (release = resolve));
      for (const id of ids) fleet.kill(id, () => released);
      const query = `select from agent_offline_alerts where "endedAt" is null and "agentId" = any('{${ids.join()}}')`;
      const areConfirmed = async () => (await sql(query).catch(() => [])).length === ids.length;
      await until(`${ids[0]} and the rest are confirmed down`, areConfirmed, 500);
    },
    revive: async () => {
      release();
      await fleet.allHeardSince(Date.now(), ids);
    },
  };
}

async function addPool(stage: Stage, name: string) {
  const ids = idsOf(name, POOL_SIZE);
  const selector = { team: name };
  for (const id of ids) await stage.fleet.add(id, { labels: selector }, { isHeld: true });
  await stage.create('/pools', { name, selector, minCount: POOL_MINIMUM, stableSeconds: 0 });
  return ids;
}

/** A pool holds nobody's page before it has reached its minimum. */
export function poolsAreArmed({ sql }: Stage) {
  const query = 'select from stillhere_pools where alive < registered or "armedAt" is null';
  return until('every pool is full', async () => (await sql(query)).length === 0);
}

/** A pool that loses half of its members, again and again. */
export async function addShortPool(stage: Stage) {
  const half = groupOf(stage, (await addPool(stage, 'workers')).slice(POOL_SIZE / 2));
  const desk = await addDesk(stage, 'workers');
  const plot = { agentId: 'pool:workers', reason: 'pool_below_minimum', desk } as const;
  return () => allThrough(stage, () => goThrough(stage, { ...plot, cause: half.die, remedy: half.revive }));
}

/** A pool that can spare its dead members, and so must never page. */
export async function addReserve(stage: Stage) {
  const spares = groupOf(stage, (await addPool(stage, 'reserve')).slice(0, SPARES));
  return async () => {
    await spares.die();
    while (!stage.isOver) await stage.fleet.rest(100);
    await spares.revive();
  };
}

/** A gateway that takes its children down with it, again and again. */
export async function addGateway(stage: Stage) {
  const [agentId, children, labels] = ['gateway', idsOf('sensor', CHILDREN), { team: 'edge' }];
  await stage.fleet.add(agentId, { labels }, { isHeld: false });
  for (const id of children) await stage.fleet.add(id, { labels, parent: agentId }, { isHeld: true });
  const desk = await addDesk(stage, labels.team);
  const site = groupOf(stage, [agentId, ...children]);
  const plot = { agentId, reason: 'silence', desk, cause: site.die, remedy: site.revive } as const;
  return () => allThrough(stage, () => goThrough(stage, plot));
}
