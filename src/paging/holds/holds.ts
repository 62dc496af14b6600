import { sql } from 'kysely';
import { matchesSelector } from '../../agents/labels.js';
import type { Queries } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { deadlineOf, WATCHED_COLUMNS, type WatchedAgent } from '../../detection/liveness.js';
import { type Condition, conditionAt } from '../../detection/liveness-sql.js';
import { standsInFor } from '../../detection/pools/members.js';
import type { HoldReason } from '../../detection/tables.js';
import { indexBy } from '../../support/collections.js';
import { HOUR, MINUTE, SECOND } from '../../support/time.js';
import { MAX_ALLOWANCE_MS, silenceSince, type Thresholds, untilConfirmed } from '../../time/stretches.js';
import type { Timeline } from '../../time/watched-time.js';
import { occurrenceAfter, type SilenceRow, silencesSince } from './silences.js';

/** Why a recorded outage is not announced, for now. */
export interface Hold {
  heldBy: HoldReason;
  /** Steady. When to ask again. */
  reviewAt: number;
  /** The last time that its parent was known to be offline. */
  freshFrom: number | null;
}

export type Holdable = Pick<
  EpisodeRow,
  'agentKey' | 'project' | 'labels' | 'reason' | 'since' | 'timeoutMs' | 'graceMs' | 'freshFrom'
> & { openedAt?: number };

type Parent = WatchedAgent & {
  childKey: number;
  condition: Condition;
  holdsChildren: number;
  returnedAt: number | null;
};

/** Longer than any fresh window is likely to be, gaps included; older silences are not read. */
const SILENCE_MEMORY_MS = 24 * HOUR;

const MAX_OCCURRENCES = 1000;

/** What an agent gets after a silence ends or its parent returns. A daily job does not get another day. */
function freshWindowOf({ timeoutMs, graceMs }: Holdable): Thresholds {
  return { timeoutMs: Math.min(timeoutMs, MAX_ALLOWANCE_MS), graceMs: Math.min(graceMs, HOUR) };
}

function freshWindowLeft(episode: Holdable, { stretches }: Timeline, from: number): number {
  return untilConfirmed(silenceSince(stretches, from), freshWindowOf(episode));
}

function heldBySilence(episode: Holdable, silence: SilenceRow, timeline: Timeline): number {
  const { now } = timeline;
  if (
    silence.project !== episode.project ||
    !matchesSelector(fromJson(episode.labels), fromJson(silence.selector))
  )
    return 0;
  if ((occurrenceAfter(silence, now)?.start ?? Infinity) <= now) return Infinity;
  // The fresh window is given once, or a silence that recurs within it would hold the outage for ever.
  const { timeoutMs, graceMs } = freshWindowOf(episode);
  const first = occurrenceAfter(
    silence,
    Math.max(episode.since, (episode.openedAt ?? now) - 2 * timeoutMs - graceMs),
  );
  if (!first || first.end > now) return 0;
  const leftMs = freshWindowLeft(episode, timeline, first.end);
  let coveredMs = 0;
  let last = first;
  for (
    let next = occurrenceAfter(silence, last.end), seen = 0;
    next && next.end <= now;
    next = occurrenceAfter(silence, last.end)
  ) {
    if (next.start - first.end - coveredMs > 2 * timeoutMs + graceMs || ++seen > MAX_OCCURRENCES) return 0;
    coveredMs += next.end - Math.max(next.start, last.end);
    last = next;
  }
  return leftMs + coveredMs;
}

/** How long the parent explains the child's silence, and whether it is offline now. */
function heldByParent(
  episode: Holdable,
  parent: Parent | undefined,
  timeline: Timeline,
): { waitMs: number; offline: boolean } {
  // A failure was reported, so the way to the agent was open.
  if (episode.reason === 'failure') return { waitMs: 0, offline: false };
  // In watched time, since a step back of the clock makes a later time look earlier.
  const ageOf = (time: number): number => silenceSince(timeline.stretches, time).silentMs;
  // One that has been back since it last held this child and is merely late again holds it no more.
  const isLate =
    parent?.condition === 'late' &&
    (episode.freshFrom === null || ageOf(parent.lastSeen) > ageOf(episode.freshFrom));
  // A parent that has just beaten holds until its episode has ended, from when the fresh window counts.
  if (isLate || parent?.holdsChildren === 1) return { waitMs: Infinity, offline: true };
  // A parent with a slightly later deadline has not been heard from either, and will soon show which it is.
  const { timeoutMs, graceMs } = freshWindowOf(episode);
  const untilPagesMs = (parent && deadlineOf(parent, timeline)?.waitMs) ?? Infinity;
  const unheard =
    parent !== undefined &&
    ageOf(parent.lastSeen) >= ageOf(episode.since) - timeoutMs / 2 &&
    untilPagesMs <= timeoutMs + graceMs;
  if (unheard) return { waitMs: Infinity, offline: false };
  const windows = [episode.freshFrom, parent?.returnedAt].map((returnedAt) =>
    returnedAt && ageOf(returnedAt) < ageOf(episode.since)
      ? freshWindowLeft(episode, timeline, returnedAt)
      : 0,
  );
  return { waitMs: Math.max(...windows), offline: false };
}

async function parentsOf(db: Queries, timeline: Timeline, childKeys: number[]): Promise<Map<number, Parent>> {
  // A parent that merely reported a failure, or that nobody is paged for, is no cover for its children.
  const covers = sql`episode."agentKey" = agents.key and episode.reason in ('silence', 'never_seen', 'missed_run')
    and coalesce(episode."heldBy", '') <> 'pool'`;
  const rows = await db.query
    .selectFrom('agents as child')
    .innerJoin('agents', 'agents.key', 'child.parentKey')
    .select(WATCHED_COLUMNS.map((column) => `agents.${column}` as const))
    .select([
      'child.key as childKey',
      conditionAt(timeline).as('condition'),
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

/** Reads what can hold these episodes, and gives a function that judges each. */
export async function readHolds(
  db: Queries,
  timeline: Timeline,
  episodes: Holdable[],
): Promise<(episode: Holdable) => Hold | undefined> {
  const projects = [...new Set(episodes.map(({ project }) => project))];
  const silences = await silencesSince(db, projects, timeline.now - SILENCE_MEMORY_MS);
  const parents = await parentsOf(
    db,
    timeline,
    episodes.map(({ agentKey }) => agentKey),
  );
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
      reviewAt: timeline.steady + Math.ceil(Math.min(waitMs, Math.max(SECOND, Math.min(everyMs, MINUTE)))),
      freshFrom,
    });
    const silencedMs = Math.max(0, ...silences.map((silence) => heldBySilence(episode, silence, timeline)));
    if (silencedMs > 0) return hold('silence', silencedMs, timeoutMs + graceMs);
    const { waitMs, offline } = heldByParent(episode, parents.get(episode.agentKey), timeline);
    if (waitMs > 0) return hold('parent', waitMs, timeoutMs / 6, offline ? timeline.now : episode.freshFrom);
    const outage = { project: episode.project, labels: fromJson(episode.labels), reason: episode.reason };
    const pooled = pools.some((pool) => standsInFor(pool, outage));
    return pooled ? hold('pool', Infinity, MINUTE) : undefined;
  };
}
