import { sql } from 'kysely';
import { scanAgents } from '../../agents/select.js';
import { matchesAny } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import { fromJson } from '../../db/json.js';
import { describeCount } from '../../detection/detectors/pool.js';
import { hasBeaten, isOnline } from '../../detection/liveness-sql.js';
import type { PoolRow } from '../../detection/pools/members.js';
import { isMember } from '../../detection/pools/members.js';
import { neededOf } from '../../detection/pools/size.js';
import { distinct, pluck, sumOf } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { isUnresolved } from '../outages/store.js';
import type { PagingSettings, PoolWithOutage } from '../settings.js';
import { underSilence } from './by-silence.js';
import type { Hold, Holdable, Reaches } from './hold.js';

/** A pool's count changes with no event, so a hold that rests on it is checked this often. */
export const RECOUNT_MS = 2 * SECOND;

/** Whether the pool pages instead of its members. One that has never reached its minimum pages for nobody. */
export function standsIn({ pageMembers, armedAt }: PoolRow): boolean {
  return pageMembers === 0 && armedAt !== null;
}

export function poolsStandingIn<Pool extends PoolRow>(
  pools: Pool[],
  member: Pick<Holdable, 'project' | 'labels' | 'reason'>,
): Pool[] {
  if (member.reason !== 'silence') return [];
  return pools.filter((pool) => standsIn(pool) && isMember(pool, member));
}

/** A member is held by a pool that has enough members without it, or whose own page reaches its subscribers. */
export function heldByPool(trouble: Holdable, pools: PoolWithOutage[], reaches: Reaches): Hold | undefined {
  const standing = poolsStandingIn(pools, trouble);
  // A pool in its fresh window is about to page or to recover, so its members wait for that.
  const isShort = ({ downAt, outage }: PoolWithOutage): boolean =>
    downAt !== null && outage?.hold !== 'members_silenced' && outage?.hold !== 'silence_ended';
  // Any other pool of its own that is down is its subscribers' business too.
  const own = standing.length > 0 ? pools.filter((pool) => isMember(pool, trouble)) : [];
  const paging = own.filter((pool) => isShort(pool) && pool.outage && reaches(pool.outage, trouble.labels));
  const [pool] = [...paging.filter(standsIn), ...standing.filter((each) => !isShort(each))];
  if (!pool) return undefined;
  return {
    kind: paging.length > 0 ? 'pool_down' : 'pool_enough',
    why: `It is in the pool ${pool.name}, which pages instead of its members. ${describeCount(pool)}`,
    waitMs: Infinity,
    holders: distinct(pluck(paging, 'outage')),
  };
}

/** A pool does not page while it would meet its minimum with its silenced members counted as alive. */
export async function heldByItsMembers(
  db: Queries,
  trouble: Holdable,
  { pools, silences }: PagingSettings,
  watched: WatchedTime,
): Promise<Hold | undefined> {
  const pool = pools.find(({ key }) => key === trouble.poolKey);
  if (!pool || silences.length === 0) return undefined;
  // The members that took it below its minimum fell silent a timeout before that.
  const members = { ...trouble, since: trouble.since - trouble.timeoutMs };
  const selectors = silences
    .filter((silence) => underSilence(members, silence, watched))
    .map(({ selector }) => fromJson(selector));
  // A member with thresholds of its own can have a longer fresh window than the pool.
  const inFreshWindow = db.query
    .selectFrom('stillhere_outages')
    .select('seq')
    .where(isUnresolved)
    .where('hold', '=', 'silence_ended');
  if (
    selectors.length === 0 &&
    !(await inFreshWindow.where('project', '=', pool.project).limit(1).executeTakeFirst())
  )
    return undefined;
  const isOwnWindow = sql`exists ${inFreshWindow.where(sql<boolean>`"agentKey" = agents.key`)}`;
  const excused = sql<boolean>`(${matchesAny(selectors)} or (agents."downAt" is not null and ${isOwnWindow}))`;
  const alive = isOnline(watched);
  const parts = await scanAgents(db, pool.project, fromJson(pool.selector), (agents) =>
    agents
      .where(hasBeaten)
      .select([countIf(alive).as('alive'), countIf(sql`not ${alive} and ${excused}`).as('silenced')]),
  );
  const silenced = sumOf(parts, 'silenced');
  // When the silenced members come back, the hold lasts until the pool's next count ends its episode.
  const isExplained = silenced > 0 || pool.outage?.hold === 'members_silenced';
  if (!isExplained || sumOf(parts, 'alive') + silenced < neededOf(pool)) return undefined;
  const why = `It would meet its minimum with its ${formatCount(silenced)} silenced members counted as alive.`;
  return { kind: 'members_silenced', why, waitMs: RECOUNT_MS, holders: [] };
}
