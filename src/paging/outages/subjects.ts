import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { graceOfPool } from '../../detection/detectors/pool.js';
import { stateAt } from '../../detection/liveness-sql.js';
import { nameOfPool, subjectOfPool } from '../../detection/pools/members.js';
import type { Subject } from '../../detection/services.js';
import { distinct, indexBy } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import { elapsedSince } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { PagingSettings } from '../settings.js';
import type { OutageRow } from './outage.js';

/** An outage's agent or pool, as it is now. */
export interface CurrentSubject extends Subject {
  name: string;
  /** The anchor that an episode must have to be still open. */
  anchor: number | null;
  /** How long it must stay up before people hear that it is back. */
  stableMs: number;
  /** Whether it is up at this moment. */
  isUp: boolean;
  /** For a pool, which can dip below its minimum without an episode. */
  healthySince?: number | null;
}

/** Reads the subjects of these episodes or outages. One that has been removed is undefined. */
export async function readSubjects(
  db: Queries,
  watched: WatchedTime,
  settingsOf: (project: string) => PagingSettings,
  agentKeys: (number | null)[],
): Promise<(of: Pick<OutageRow, 'project' | 'agentKey' | 'poolKey'>) => CurrentSubject | undefined> {
  const rows = await db.query
    .selectFrom('agents')
    .innerJoin('agent_details', 'agent_details.agentKey', 'agents.key')
    .select(['key', 'name', 'labels', 'parentKey', 'newAt', 'schedule', 'lastSeen as anchor'])
    .select([sql<number>`coalesce("stableMs", 0)`.as('stableMs'), stateAt(watched).as('state')])
    .where(db.engine.isAnyOf('agents.key', distinct(agentKeys)))
    .execute();
  const agents = indexBy(
    rows.map((row) => Object.assign(row, { isUp: row.state === 'online' })),
    ({ key }): number | null => key,
  );
  return ({ project, agentKey, poolKey }) => {
    const agent = agents.get(agentKey);
    if (agent) return agent;
    const pool = poolKey === null ? undefined : settingsOf(project).pools.find(({ key }) => key === poolKey);
    return (
      pool && {
        name: nameOfPool(pool),
        ...subjectOfPool(pool),
        anchor: pool.downAt,
        stableMs: pool.stableMs ?? graceOfPool(pool, watched.defaults),
        isUp: pool.belowSince === null,
        healthySince: pool.healthySince,
      }
    );
  };
}

/** A subject that is down again at the end of its stable period may be about to continue its outage. */
const RECHECK_MS = 2 * SECOND;

/** A pool's dips are no outage if they are shorter than its grace, so they prolong its stable period only this many times. */
const MAX_STABLE_PERIODS = 10;

/** The time until a subject that came back at `endedAt` has proved stable; 0 if it has, or needs no proof. */
export function untilStable(
  subject: CurrentSubject | undefined,
  endedAt: number,
  { stretches }: WatchedTime,
): number {
  if (!subject || subject.stableMs === 0) return 0;
  const leftMs = Math.min(
    subject.stableMs - elapsedSince(stretches, subject.healthySince ?? endedAt).watchedMs,
    MAX_STABLE_PERIODS * subject.stableMs - elapsedSince(stretches, endedAt).watchedMs,
  );
  return Math.max(leftMs, subject.isUp ? 0 : RECHECK_MS);
}
