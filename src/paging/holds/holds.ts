import type { Queries } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { standsInFor } from '../../detection/pools/members.js';
import type { Hold, Holdable } from '../../detection/services.js';
import type { HoldReason } from '../../detection/tables.js';
import { pluck } from '../../support/collections.js';
import { HOUR, MINUTE, SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { heldByParent, parentsOf } from './by-parent.js';
import { heldBySilence } from './by-silence.js';
import { freshWindowOf } from './fresh-window.js';
import { silencesSince } from './silences.js';

/** Silences that ended longer ago than this are not read, since no fresh window is likely to last so long. */
export const SILENCE_MEMORY_MS = 24 * HOUR;

/** Reads what can hold these episodes, and gives a function that judges each. */
export async function readHolds(
  db: Queries,
  watched: WatchedTime,
  episodes: Holdable[],
): Promise<(episode: Holdable) => Hold | undefined> {
  const projects = [...new Set(pluck(episodes, 'project'))];
  const silences = await silencesSince(db, projects, watched.now - SILENCE_MEMORY_MS);
  const parents = await parentsOf(db, watched, pluck(episodes, 'agentKey'));
  const pools = await db.query
    .selectFrom('stillhere_pools')
    .selectAll()
    .where(db.engine.isAnyOf('project', projects))
    .execute();

  return (episode) => {
    const { timeoutMs, graceMs } = freshWindowOf(episode);
    const hold = (
      heldBy: HoldReason,
      waitMs: number,
      everyMs: number,
      freshFrom = episode.freshFrom,
    ): Hold => ({
      heldBy,
      reviewAt: watched.steady + Math.ceil(Math.min(waitMs, Math.max(SECOND, Math.min(everyMs, MINUTE)))),
      freshFrom,
    });
    const silencedMs = Math.max(0, ...silences.map((silence) => heldBySilence(episode, silence, watched)));
    if (silencedMs > 0) return hold('silence', silencedMs, timeoutMs + graceMs);
    const { waitMs, offline } = heldByParent(episode, parents.get(episode.agentKey), watched);
    if (waitMs > 0) return hold('parent', waitMs, timeoutMs / 6, offline ? watched.now : episode.freshFrom);
    const outage = { project: episode.project, labels: fromJson(episode.labels), reason: episode.reason };
    const pooled = pools.some((pool) => standsInFor(pool, outage));
    return pooled ? hold('pool', Infinity, MINUTE) : undefined;
  };
}
