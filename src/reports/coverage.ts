import { type Labels, matchesSelector } from '../agents/labels.js';
import { keySlices, selectAgentKeys } from '../agents/select.js';
import { rareKeys } from '../agents/tags.js';
import type { Queries } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { reasonIfSilent } from '../detection/detectors/nearest.js';
import { isNew } from '../detection/liveness.js';
import { labelsOfPool, standsInFor } from '../detection/pools/members.js';
import { poolStore } from '../detection/pools/pools.js';
import { subscribersOf } from '../paging/subscriptions.js';
import type { Sample } from '../paging/wording.js';

const NAMES_LISTED = 100;

/** By project, the agents and pools whose outage no working channel would be told of. */
export async function findUncovered(db: Queries): Promise<Map<string, Sample>> {
  const subscriptions = await db.query
    .selectFrom('stillhere_subscriptions as subscription')
    .innerJoin('stillhere_channels as channel', 'channel.id', 'subscription.channelId')
    .selectAll('subscription')
    .where('brokenAt', 'is', null)
    .execute();
  const uncovered = new Map<string, Sample>();
  const check = (project: string, name: string, labels: Labels): void => {
    if (subscribersOf(subscriptions, 'agent.offline', project, labels).length > 0) return;
    const sample = uncovered.get(project) ?? { names: [], count: 0 };
    if (sample.count++ < NAMES_LISTED) sample.names.push(name);
    uncovered.set(project, sample);
  };

  const pools = await db.query.selectFrom('stillhere_pools').selectAll().execute();
  for (const pool of pools) check(pool.project, `pool:${pool.name}`, labelsOfPool(pool));
  for await (const slice of keySlices(db)) {
    const agents = await db.query
      .selectFrom('agents')
      .innerJoin('agent_details', 'agentKey', 'key')
      .selectAll('agents')
      .select('labels')
      .where(slice)
      .execute();
    for (const agent of agents) {
      const { project, id, schedule, firstContactMs } = agent;
      const labels = fromJson(agent.labels);
      const reason = reasonIfSilent({
        isJob: schedule !== null,
        owesFirstContact: isNew(agent) && firstContactMs !== null,
      });
      if (!pools.some((pool) => standsInFor(pool, { project, labels, reason }))) check(project, id, labels);
    }
  }
  return uncovered;
}

async function matchesAnything(db: Queries, project: string, labels: Labels): Promise<boolean> {
  if (Object.keys(labels).length === 0) return true;
  const agents = selectAgentKeys(db, project, { labels }, await rareKeys(db, { labels }));
  if (await agents.select('agents.key').limit(1).executeTakeFirst()) return true;
  const pools = await poolStore.all(db, project);
  return pools.some((pool) => matchesSelector(labelsOfPool(pool), labels));
}

/** Whether any working channel is subscribed to the outages of something that the project has. */
export async function wouldBeHeard(db: Queries, project: string): Promise<boolean> {
  const rows = await db.query
    .selectFrom('stillhere_subscriptions as subscription')
    .innerJoin('stillhere_channels as channel', 'channel.id', 'subscription.channelId')
    .select(['events', 'selector'])
    .where('subscription.project', '=', project)
    .where('brokenAt', 'is', null)
    .execute();
  for (const { events, selector } of rows) {
    if (
      fromJson(events).includes('agent.offline') &&
      (await matchesAnything(db, project, fromJson(selector)))
    )
      return true;
  }
  return false;
}

/** One broken channel is announced through the others. With no other left, only the watchdog can tell. */
export async function hasUncoveredProject(db: Queries): Promise<boolean> {
  const broken = await db.query
    .selectFrom('stillhere_channels')
    .select('project')
    .distinct()
    .where('brokenAt', 'is not', null)
    .where('ruleId', 'is', null)
    .execute();
  for (const { project } of broken) if (!(await wouldBeHeard(db, project))) return true;
  return false;
}
