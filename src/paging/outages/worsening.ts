import type { Queries } from '../../db/database.js';
import { fewestAliveOf } from '../../detection/pools/size.js';
import { SECOND } from '../../support/time.js';
import { elapsedSince, sinceLastGap } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { countSilencedMembers } from '../holds/by-pool.js';
import type { Holdable } from '../holds/hold.js';
import { beatIntervalOf } from '../incidents/clusters.js';
import type { PagingSettings } from '../settings.js';
import type { OutageRow } from './outage.js';

/** A pool's count changes with no event, so one that has fired is looked at this often. */
export const WORSENING_CHECK_MS = 5 * SECOND;

export interface Strength {
  alive: number;
  /** The fewest that were alive in the last timeout and grace. */
  lasting: number;
  /** Members that are offline under a silence. Their loss is no news. */
  silenced: number;
}

export async function readStrength(
  db: Queries,
  watched: WatchedTime,
  settings: PagingSettings,
  trouble: Holdable,
): Promise<Strength | undefined> {
  const pool = settings.poolOf(trouble);
  if (!pool) return undefined;
  const { alive, outage } = pool;
  const isLower = alive < (outage?.knownAlive ?? Infinity);
  const silenced = isLower ? await countSilencedMembers(db, pool, trouble, settings.silences, watched) : 0;
  return { alive, lasting: fewestAliveOf(pool), silenced };
}

/**
 * Follows the count of a pool that has fired, and gives the time of its fall once it has stayed below what people
 * know for its grace. It waits one beat more, so that all the members that died together are confirmed and can be named.
 */
export function followCount(
  outage: OutageRow,
  { alive, lasting, silenced }: Strength,
  trouble: Holdable,
  watched: WatchedTime,
): number | null {
  const { now, stretches } = watched;
  outage.knownAlive = Math.max(outage.knownAlive ?? alive, lasting);
  const isLower = outage.hold === null && alive + silenced < outage.knownAlive;
  outage.lowerSince = isLower ? (outage.lowerSince ?? now) : null;
  // After a gap, living members read offline until they beat again.
  if (outage.lowerSince === null || sinceLastGap(stretches) < trouble.timeoutMs) return null;
  if (
    elapsedSince(stretches, outage.lowerSince).watchedMs <
    trouble.graceMs + beatIntervalOf(trouble.timeoutMs)
  )
    return null;
  const { lowerSince } = outage;
  Object.assign(outage, { knownAlive: alive + silenced, lowerSince: null, revision: outage.revision + 1 });
  return lowerSince;
}
