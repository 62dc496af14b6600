import type { Queries } from '../db/database.js';
import { fromJson, type Labels } from '../db/schema.js';
import { matchesSelector } from '../directory/agent.js';
import { keySlices } from '../directory/key-slices.js';
import type { Sample } from './messages/wording.js';
import { subscribersOf } from './routing.js';

const NAMES_LISTED = 100;

/** By project, the agents and pools whose outage no working channel would hear of. */
export async function findUnheard(db: Queries): Promise<Map<string, Sample>> {
  const subscriptions = await db.query
    .selectFrom('stillhere_subscriptions as subscription')
    .innerJoin('stillhere_channels as channel', 'channel.id', 'subscription.channelId')
    .selectAll('subscription')
    .where('brokenAt', 'is', null)
    .execute();
  const unheard = new Map<string, Sample>();
  const check = (project: string, name: string, labels: Labels): void => {
    if (subscribersOf(subscriptions, 'agent.offline', project, labels).length > 0) return;
    const sample = unheard.get(project) ?? { names: [], count: 0 };
    if (sample.count++ < NAMES_LISTED) sample.names.push(name);
    unheard.set(project, sample);
  };

  const pools = await db.query.selectFrom('stillhere_pools').selectAll().execute();
  for (const { project, name, labels, selector } of pools)
    check(project, `pool:${name}`, { ...fromJson(labels), ...fromJson(selector) });
  const standIns = pools.filter(({ pageMembers }) => pageMembers === 0);
  for await (const slice of keySlices(db)) {
    const agents = await db.query
      .selectFrom('agents')
      .innerJoin('agent_details', 'agentKey', 'key')
      .select(['project', 'id', 'labels'])
      .where(slice)
      .execute();
    for (const { project, id, labels } of agents) {
      const own = fromJson(labels);
      if (!standIns.some((pool) => pool.project === project && matchesSelector(own, fromJson(pool.selector))))
        check(project, id, own);
    }
  }
  return unheard;
}
