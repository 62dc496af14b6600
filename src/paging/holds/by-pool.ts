import { type RawBuilder, sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import { scanAgents } from '../../agents/select.js';
import { matchesAny } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import { fromJson } from '../../db/json.js';
import { describeCount } from '../../detection/detectors/pool.js';
import { graceAt, hasBeaten, isOnline, mayBeSilentFor, timeoutAt } from '../../detection/liveness-sql.js';
import type { PoolRow } from '../../detection/pools/members.js';
import { countMembers, isMember } from '../../detection/pools/members.js';
import { neededOf } from '../../detection/pools/size.js';
import { distinct, pluck, sumOf } from '../../support/collections.js';
import { formatCount } from '../../support/format.js';
import { SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { PagingSettings, PoolWithOutage } from '../settings.js';
import { underSilence } from './by-silence.js';
import { LONGEST_FRESH_WINDOW_MS } from './fresh-window.js';
import type { Hold, Holdable, Reaches } from './hold.js';
import type { SilenceRow } from './silences.js';
import { occurrenceAfter } from './silences.js';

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

/** The selectors of the silences that are in force, or whose fresh window the pool's silent members are in. */
async function silencesOver(
  db: Queries,
  pool: PoolRow,
  trouble: Holdable,
  silences: SilenceRow[],
  watched: WatchedTime,
): Promise<Labels[]> {
  const { now } = watched;
  const recent = silences.filter(
    (silence) => (occurrenceAfter(silence, now - LONGEST_FRESH_WINDOW_MS)?.start ?? Infinity) <= now,
  );
  if (recent.length === 0) return [];
  const parts = await scanAgents(db, pool.project, fromJson(pool.selector), (agents) =>
    agents
      .where(sql<boolean>`${hasBeaten} and not ${isOnline(watched)}`)
      .select([
        sql<number>`coalesce(max(${timeoutAt(watched)}), 0)`.as('timeoutMs'),
        sql<number>`coalesce(max(${graceAt(watched)}), 0)`.as('graceMs'),
      ]),
  );
  const [timeoutMs, graceMs] = [
    Math.max(0, ...pluck(parts, 'timeoutMs')),
    Math.max(0, ...pluck(parts, 'graceMs')),
  ];
  // The members that took it below its minimum fell silent a timeout before that.
  const members = { ...trouble, timeoutMs, graceMs, since: trouble.since - timeoutMs };
  return recent
    .filter((silence) => underSilence(members, silence, watched))
    .map(({ selector }) => fromJson(selector));
}

function isOfflineUnder(selectors: Labels[], watched: WatchedTime): RawBuilder<boolean> {
  return sql`(not ${isOnline(watched)} and ${matchesAny(selectors)})`;
}

export async function countSilencedMembers(
  db: Queries,
  pool: PoolRow,
  trouble: Holdable,
  silences: SilenceRow[],
  watched: WatchedTime,
): Promise<number> {
  const selectors = await silencesOver(db, pool, trouble, silences, watched);
  return selectors.length === 0
    ? 0
    : countMembers(db, pool, sql`${hasBeaten} and ${isOfflineUnder(selectors, watched)}`);
}

/** A pool does not page while it would meet its minimum with its silenced members counted as alive. */
export async function heldByItsMembers(
  db: Queries,
  trouble: Holdable,
  settings: PagingSettings,
  watched: WatchedTime,
): Promise<Hold | undefined> {
  const pool = settings.poolOf(trouble);
  if (!pool) return undefined;
  const selectors = await silencesOver(db, pool, trouble, settings.silences, watched);
  // When the silenced members come back, the hold lasts until the pool's next count ends its episode.
  const wasHeld = pool.outage?.hold === 'members_silenced';
  if (selectors.length === 0 && !wasHeld) return undefined;
  const isSilenced = isOfflineUnder(selectors, watched);
  // The silenced members may have used up the pool's grace long ago, so each other member gets it anew.
  const isInGrace = sql`agents.schedule is null and not ${mayBeSilentFor(watched, sql`(${timeoutAt(watched)} + ${trouble.graceMs})`)}`;
  const parts = await scanAgents(db, pool.project, fromJson(pool.selector), (agents) =>
    agents
      .where(hasBeaten)
      .select([
        countIf(isSilenced).as('silenced'),
        countIf(sql`${isOnline(watched)} or ${isSilenced} or (${isInGrace})`).as('excused'),
      ]),
  );
  const silenced = sumOf(parts, 'silenced');
  if ((silenced === 0 && !wasHeld) || sumOf(parts, 'excused') < neededOf(pool)) return undefined;
  const why = `It would meet its minimum with its ${formatCount(silenced)} silenced members counted as alive.`;
  return { kind: 'members_silenced', why, waitMs: RECOUNT_MS, holders: [] };
}
