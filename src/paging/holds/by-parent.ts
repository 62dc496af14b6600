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
  holdsChildren: number;
  returnedAt: number | null;
};

/** How long the parent explains the child's silence, and whether it is offline now. */
export function heldByParent(
  episode: Holdable,
  parent: Parent | undefined,
  watched: WatchedTime,
): { waitMs: number; offline: boolean } {
  // A failure was reported, so the way to the agent was open.
  if (episode.reason === 'failure') return { waitMs: 0, offline: false };
  // In watched time, since a step back of the clock makes a later time look earlier.
  const ageOf = (time: number): number => elapsedSince(watched.stretches, time).watchedMs;
  // One that has been back since it last held this child and is merely late again holds it no more.
  const isLate =
    parent?.condition === 'late' &&
    (episode.freshFrom === null || ageOf(parent.lastSeen) > ageOf(episode.freshFrom));
  // A parent that has just beaten holds until its episode has ended, from when the fresh window counts.
  if (isLate || parent?.holdsChildren === 1) return { waitMs: Infinity, offline: true };
  // A parent with a slightly later deadline has not been heard from either, and will soon show which it is.
  const { timeoutMs, graceMs } = freshWindowOf(episode);
  const untilPagesMs = (parent && deadlineOf(parent, watched)?.waitMs) ?? Infinity;
  const unheard =
    parent !== undefined &&
    ageOf(parent.lastSeen) >= ageOf(episode.since) - timeoutMs / 2 &&
    untilPagesMs <= timeoutMs + graceMs;
  if (unheard) return { waitMs: Infinity, offline: false };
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
  // A parent that merely reported a failure, or that nobody is paged for, is no cover for its children.
  const covers = sql`episode."agentKey" = agents.key and episode.reason in ('silence', 'never_seen', 'missed_run')
    and coalesce(episode."heldBy", '') <> 'pool'`;
  const rows = await db.query
    .selectFrom('agents as child')
    .innerJoin('agents', 'agents.key', 'child.parentKey')
    .select(DEADLINE_COLUMNS.map((column) => `agents.${column}` as const))
    .select([
      'child.key as childKey',
      conditionAt(watched).as('condition'),
      sql<number>`(select count(*) from agent_offline_alerts as episode where ${covers} and episode."endedAt" is null)`.as(
        'holdsChildren',
      ),
      sql<number | null>`(select max("endedAt") from agent_offline_alerts as episode where ${covers})`.as(
        'returnedAt',
      ),
    ])
    .where(db.engine.isAnyOf('child.key', childKeys))
    .execute();
  return indexBy(rows, (row) => row.childKey);
}
