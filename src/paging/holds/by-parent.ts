import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { deadlineOf } from '../../detection/detectors/nearest.js';
import type { DeadlineRow } from '../../detection/liveness.js';
import { DEADLINE_COLUMNS } from '../../detection/liveness.js';
import { type Condition, conditionAt } from '../../detection/liveness-sql.js';
import type { Holdable } from '../../detection/services.js';
import { indexBy } from '../../support/collections.js';
import { elapsedSince } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { freshWindowLeft, freshWindowOf } from './fresh-window.js';

type Parent = DeadlineRow & {
  childKey: number;
  condition: Condition;
  hasOpenEpisode: number;
  returnedAt: number | null;
};

/** How long the parent explains the child's silence, and whether it is offline now. */
export function heldByParent(
  episode: Holdable,
  parent: Parent | undefined,
  watched: WatchedTime,
): { waitMs: number; offline: boolean } {
  // The agent could report its failure, so its parent did not cut it off.
  if (episode.reason === 'failure') return { waitMs: 0, offline: false };
  // Times are compared by their age in watched time, since a step back of the clock makes a later time look earlier.
  const ageOf = (time: number): number => elapsedSince(watched.stretches, time).watchedMs;
  // A parent that recovered and is only late again does not hold the child a second time. Otherwise a flaky gateway
  // would hide the child for ever.
  const isLate =
    parent?.condition === 'late' &&
    (episode.freshFrom === null || ageOf(parent.lastSeen) > ageOf(episode.freshFrom));
  // A parent that has just returned holds the child until its own episode ends, and the fresh window starts then.
  if (isLate || parent?.hasOpenEpisode === 1) return { waitMs: Infinity, offline: true };
  // If the parent is silent too but its deadline is a little later, the child waits to see whether it is down.
  const { timeoutMs, graceMs } = freshWindowOf(episode);
  const untilPagesMs = (parent && deadlineOf(parent, watched)?.waitMs) ?? Infinity;
  const isSilentToo =
    parent !== undefined &&
    ageOf(parent.lastSeen) >= ageOf(episode.since) - timeoutMs / 2 &&
    untilPagesMs <= timeoutMs + graceMs;
  if (isSilentToo) return { waitMs: Infinity, offline: false };
  const windows = [episode.freshFrom, parent?.returnedAt].map((returnedAt) =>
    returnedAt && ageOf(returnedAt) < ageOf(episode.since)
      ? freshWindowLeft(episode, watched, returnedAt)
      : 0,
  );
  return { waitMs: Math.max(...windows), offline: false };
}

export async function parentsOf(
  db: Queries,
  watched: WatchedTime,
  childKeys: number[],
): Promise<Map<number, Parent>> {
  // A parent's episode holds no child if it is a reported failure, or if a pool keeps it from paging.
  const holdsChildren = sql`episode."agentKey" = agents.key and episode.reason in ('silence', 'never_seen', 'missed_run')
    and coalesce(episode."heldBy", '') <> 'pool'`;
  const rows = await db.query
    .selectFrom('agents as child')
    .innerJoin('agents', 'agents.key', 'child.parentKey')
    .select(DEADLINE_COLUMNS.map((column) => `agents.${column}` as const))
    .select([
      'child.key as childKey',
      conditionAt(watched).as('condition'),
      sql<number>`(select count(*) from agent_offline_alerts as episode where ${holdsChildren} and episode."endedAt" is null)`.as(
        'hasOpenEpisode',
      ),
      sql<
        number | null
      >`(select max("endedAt") from agent_offline_alerts as episode where ${holdsChildren})`.as('returnedAt'),
    ])
    .where(db.engine.isAnyOf('child.key', childKeys))
    .execute();
  return indexBy(rows, (row) => row.childKey);
}
