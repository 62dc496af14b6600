import { type Expression, type RawBuilder, sql } from 'kysely';
import { z } from 'zod';
import { MAX_LEAD_MS } from '../agents/heartbeats/group-commit.js';
import { isFound } from '../db/expressions.js';
import { MAX_ALLOWANCE_MS } from '../time/stretches.js';
import type { WatchedTime } from '../time/watched-time.js';
import { JOB_GRACE_MS } from './liveness.js';

// The rules of `liveness.ts` in SQL, for filtering and counting many agents. A test keeps the two alike.

export const State = z.enum(['new', 'online', 'offline']);
export type State = z.output<typeof State>;

/** The state, with `offline` told apart: `late` is within the grace, and `down` is a confirmed outage. */
export const Condition = z.enum(['new', 'online', 'late', 'down']);
export type Condition = z.output<typeof Condition>;

export const STATE_OF: Record<Condition, State> = {
  new: 'new',
  online: 'online',
  late: 'offline',
  down: 'offline',
};

/** Keeps the statement small after many restarts. For older heartbeats only the newest stretches are counted. */
const MAX_STRETCHES = 50;

const lastSeen = sql.ref('agents.lastSeen');

export function timeoutAt({ defaults }: WatchedTime): RawBuilder<number> {
  return sql`coalesce(agents."timeoutMs", ${defaults.timeoutMs})`;
}

export function graceAt({ defaults }: WatchedTime): RawBuilder<number> {
  return sql`coalesce(agents."graceMs", case when agents.schedule is not null then ${sql.lit(JOB_GRACE_MS)} end, ${defaults.graceMs})`;
}

/** Whether this much watched time has passed since it was heard: `ms`, or `msAfterGap` if there was a gap since. */
function isSilentFor(
  { stretches, now, clock }: WatchedTime,
  ms: Expression<number>,
  msAfterGap: Expression<number>,
  otherwise: Expression<boolean>,
  heardAt: Expression<unknown> = lastSeen,
): RawBuilder<boolean> {
  const cases = stretches.slice(0, MAX_STRETCHES).map(({ start, end, latest, watchedSince, gapMs }) => {
    const passed =
      gapMs === null
        ? sql`${heardAt} + ${ms} <= ${end}`
        : sql`${heardAt} + ${msAfterGap} <= ${end + watchedSince} or ${msAfterGap} <= ${watchedSince}`;
    return sql`when ${heardAt} between ${start} and ${latest} then ${passed}`;
  });
  // A scan of a large fleet takes seconds, and meets heartbeats that came after the watched time was read.
  const isNewer = sql`when ${heardAt} > ${now + MAX_LEAD_MS} and ${heardAt} <= ${clock} + ${sql.lit(MAX_LEAD_MS)} then false`;
  return sql`(case ${sql.join(cases.toSpliced(1, 0, isNewer), sql` `)} else ${otherwise} end)`;
}

/** Whether the agent has been silent this long. It ignores the allowance for gaps, so it errs towards true. */
export function mayBeSilentFor(watched: WatchedTime, ms: Expression<number>): RawBuilder<boolean> {
  return isSilentFor(watched, ms, ms, sql`true`);
}

/** Whether its timeout and grace run out within this much watched time. It errs towards true. */
export function mayBeDueWithin(watched: WatchedTime, ms: Expression<number>): RawBuilder<boolean> {
  return mayBeSilentFor(watched, sql`(${windowAt(watched)} - ${ms})`);
}

/** How long after `lastSeen` its status lasts. A job's lasts until the grace after the slot that it owes. */
export function statusWindowAt(watched: WatchedTime): RawBuilder<number> {
  return sql`case
    when agents.schedule is null then ${windowAt(watched)}
    when agents."slotFor" = ${lastSeen} then agents."slotAt" - ${lastSeen} + ${graceAt(watched)}
    else ${watched.now} end`;
}

function judgedAt<Verdict>(
  watched: WatchedTime,
  late: Verdict,
  down: Verdict,
): RawBuilder<Verdict | 'new' | 'online'> {
  const { now, stretches } = watched;
  const timeout = timeoutAt(watched);
  const withAllowance = sql<number>`${timeout} + case when ${timeout} < ${MAX_ALLOWANCE_MS} then ${timeout} else ${MAX_ALLOWANCE_MS} end`;
  const leastSilenceMs = (stretches[MAX_STRETCHES] ?? stretches[1])?.watchedSince ?? 0;
  const hasTimedOut = (heardAt?: Expression<unknown>): RawBuilder<boolean> =>
    isSilentFor(watched, timeout, withAllowance, sql`${withAllowance} <= ${leastSilenceMs}`, heardAt);
  const isExcused =
    watched.excuses.size === 0
      ? sql`false`
      : isFound(
          sql`stillhere_excuses as excuse where excuse."agentKey" = agents.key and not ${hasTimedOut(sql`excuse.at`)}`,
        );
  return sql`(case
    when ${lastSeen} = agents."downAt" then ${sql.lit(down)}
    when ${lastSeen} = agents."newAt" then 'new'
    when ${lastSeen} = agents."closedAt" then ${sql.lit(late)}
    when agents.schedule is not null then
      case when ${lastSeen} = agents."slotFor" and agents."slotAt" < ${now} and agents."runningSince" is null
        then ${sql.lit(late)} else 'online' end
    when ${hasTimedOut()} and not ${isExcused} then ${sql.lit(late)}
    else 'online' end)`;
}

export function stateAt(watched: WatchedTime): RawBuilder<State> {
  return judgedAt<State>(watched, 'offline', 'offline');
}

export function conditionAt(watched: WatchedTime): RawBuilder<Condition> {
  return judgedAt<Condition>(watched, 'late', 'down');
}

export function isOnline(watched: WatchedTime): RawBuilder<boolean> {
  return sql`${stateAt(watched)} = 'online'`;
}

export const hasBeaten = sql<boolean>`agents."lastSeen" <> coalesce(agents."newAt", -1)`;

/** Its timeout and grace together. */
export function windowAt(watched: WatchedTime): RawBuilder<number> {
  return sql`(${timeoutAt(watched)} + ${graceAt(watched)})`;
}
