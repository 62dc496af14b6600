import { type Labels, matchesSelector } from '../agents/labels.js';
import { projectIds } from '../agents/projects.js';
import { keySlices, LABELS, selectAgentKeys } from '../agents/select.js';
import { rareKeys } from '../agents/tags.js';
import type { Queries } from '../db/database.js';
import { readNow } from '../db/database.js';
import { fromJson } from '../db/json.js';
import { isListed } from '../delivery/channel-health.js';
import { reasonIfSilent } from '../detection/detectors/nearest.js';
import type { PoolRow } from '../detection/pools/members.js';
import { labelsOfPool } from '../detection/pools/members.js';
import { poolStore } from '../detection/pools/pools.js';
import { poolsStandingIn } from '../paging/holds/by-pool.js';
import { silencesSince } from '../paging/holds/silences.js';
import { readSettings } from '../paging/settings.js';
import type { Sample } from '../paging/wording/phrases.js';
import { groupBy, pluck, remember } from '../support/collections.js';
import { isReadable } from '../support/schedule/schedule.js';
import { zoneFault } from '../support/schedule/zones.js';

const NAMES_LISTED = 100;

/**
 * By project, the agents and pools whose outage no working channel would be told of. A pool's page goes to its
 * members' subscribers too, so either's subscribers cover both. `refused` has the ids of channels that are not
 * marked broken yet, but cannot send.
 */
export async function findUncovered(db: Queries, refused: string[] = []): Promise<Map<string, Sample>> {
  const broken = await db.query
    .selectFrom('stillhere_channels')
    .select('id')
    .where('brokenAt', 'is not', null)
    .execute();
  const unusable = new Set([...pluck(broken, 'id'), ...refused]);
  const projects = await projectIds(db);
  const settingsOf = await readSettings(db, projects, await readNow(db));
  const isHeard = (project: string, labels: Labels): boolean =>
    settingsOf(project)
      .subscribersOf(labels)
      .some(({ channelId }) => !unusable.has(channelId));
  const uncovered = new Map<string, Sample>();
  const report = (project: string, name: string): void => {
    const sample = remember(uncovered, project, () => ({ names: [], count: 0 }));
    if (sample.count++ < NAMES_LISTED) sample.names.push(name);
  };

  const unheard = new Set(
    projects
      .flatMap((project) => settingsOf(project).pools)
      .filter((pool) => !isHeard(pool.project, labelsOfPool(pool))),
  );
  const heardThroughMembers = new Set<PoolRow>();
  for await (const slice of keySlices(db)) {
    const agents = await db.query
      .selectFrom('agents')
      .selectAll()
      .select(LABELS.as('labels'))
      .where(slice)
      .execute();
    for (const agent of agents) {
      const { project, id } = agent;
      const labels = fromJson(agent.labels);
      const pools = poolsStandingIn(settingsOf(project).pools, {
        project,
        labels,
        reason: reasonIfSilent(agent),
      });
      if (isHeard(project, labels)) for (const pool of pools) heardThroughMembers.add(pool);
      else if (pools.length === 0) report(project, id);
    }
  }
  for (const pool of unheard) if (!heardThroughMembers.has(pool)) report(pool.project, `pool:${pool.name}`);
  return uncovered;
}

/** Says which jobs and silences have a time zone that this version of Node does not know, or that is ambiguous. */
export async function findScheduleFaults(db: Queries): Promise<string[]> {
  const jobs = await db.query
    .selectFrom('agents')
    .select(['project', 'id', 'schedule'])
    .where('schedule', 'is not', null)
    .execute();
  const silences = await silencesSince(db, await projectIds(db), await readNow(db));
  const faults = [...jobs, ...silences].flatMap(({ project, id, schedule }) => {
    if (schedule === null) return [];
    const { timeZone } = fromJson(schedule);
    const fault = isReadable(fromJson(schedule))
      ? zoneFault(timeZone)?.replace(/^/, 'the time zone of these ')
      : 'these are ignored, because this version of Node does not know their time zones';
    return fault ? [{ fault, name: `${project}/${id} (${timeZone})` }] : [];
  });
  return [...groupBy(faults, ({ fault }) => fault)].map(
    ([fault, alike]) => `${fault}: ${pluck(alike, 'name').join(', ')}`,
  );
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
    .where(isListed)
    .execute();
  for (const { project } of broken) if (!(await wouldBeHeard(db, project))) return true;
  return false;
}
