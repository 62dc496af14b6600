import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { graceOfPool } from '../../detection/detectors/pool.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { stateAt } from '../../detection/liveness-sql.js';
import { countAliveAt, nameOfPool, type PoolRow, subjectOfPool } from '../../detection/pools/members.js';
import { neededOf } from '../../detection/pools/size.js';
import type { Subject } from '../../detection/services.js';
import { distinct, indexBy, pluck } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import { elapsedSince } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { PagingSettings } from '../settings.js';

/** An outage's agent or pool, as it is now. */
export interface CurrentSubject extends Subject {
  name: string;
  /** The anchor that an episode must have to be still open. */
  anchor: number | null;
  /** The time until it has proved stable since that episode ended; 0 if it has, or needs no proof. */
  unstableMs: number;
}

/** A subject that is down again at the end of its stable period may be about to continue its outage. */
const RECHECK_MS = 2 * SECOND;

/** A pool's dips are no outage if they are shorter than its grace, so they prolong its stable period only this many times. */
const MAX_STABLE_PERIODS = 10;

function leftOf(periodMs: number, from: number, { stretches }: WatchedTime): number {
  return periodMs - elapsedSince(stretches, from).watchedMs;
}

async function untilPoolIsStable(
  db: Queries,
  watched: WatchedTime,
  pool: PoolRow,
  endedAt: number | null,
): Promise<number> {
  const stableMs = pool.stableMs ?? graceOfPool(pool, watched.defaults);
  if (stableMs === 0 || endedAt === null) return 0;
  const leftMs = Math.min(
    pool.healthySince === null ? RECHECK_MS : leftOf(stableMs, pool.healthySince, watched),
    leftOf(MAX_STABLE_PERIODS * stableMs, endedAt, watched),
  );
  if (leftMs > 0) return leftMs;
  // Members that died during the period read online for a timeout more.
  const isUp =
    pool.downAt === null && (await countAliveAt(db, watched, pool, watched.now + leftMs)) >= neededOf(pool);
  return isUp ? 0 : RECHECK_MS;
}

/** Reads the subjects of these episodes. One that has been removed is undefined. */
export async function readSubjects(
  db: Queries,
  watched: WatchedTime,
  settingsOf: (project: string) => PagingSettings,
  episodes: EpisodeRow[],
): Promise<(episode: EpisodeRow) => CurrentSubject | undefined> {
  const rows = await db.query
    .selectFrom('agents')
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .select(['key', 'name', 'labels', 'parentKey', 'newAt', 'schedule', 'lastSeen as anchor'])
    .select([sql<number>`coalesce("stableMs", 0)`.as('stableMs'), stateAt(watched).as('state')])
    .where(db.engine.isAnyOf('agents.key', distinct(pluck(episodes, 'agentKey'))))
    .execute();
  const agents = indexBy(rows, ({ key }): number | null => key);
  const pools = new Map<number, CurrentSubject>();
  for (const episode of episodes) {
    const pool = episode.poolKey === null ? undefined : settingsOf(episode.project).poolOf(episode);
    if (!pool) continue;
    const unstableMs = await untilPoolIsStable(db, watched, pool, episode.endedAt);
    pools.set(episode.seq, {
      name: nameOfPool(pool),
      ...subjectOfPool(pool),
      anchor: pool.downAt,
      unstableMs,
    });
  }
  return ({ seq, agentKey, endedAt }) => {
    const agent = agents.get(agentKey);
    if (!agent) return pools.get(seq);
    const { stableMs, state } = agent;
    const unstableMs =
      stableMs === 0
        ? 0
        : Math.max(leftOf(stableMs, endedAt ?? watched.now, watched), state === 'online' ? 0 : RECHECK_MS);
    return { ...agent, unstableMs };
  };
}
