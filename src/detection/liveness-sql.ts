import { type Expression, type RawBuilder, sql } from 'kysely';
import { z } from 'zod';
import { MAX_ALLOWANCE_MS } from '../time/stretches.js';
import type { Timeline } from '../time/watched-time.js';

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

/** Keeps the statement small after a crash loop. An older silence shows as this long at least. */
const MAX_STRETCHES = 50;

const lastSeen = sql.ref('agents.lastSeen');

/** `silenceSince` turned round: given the stretch that `lastSeen` lies in, it has been silent this long or it has not. */
function isSilentFor(
  { stretches }: Timeline,
  ms: Expression<number>,
  msAfterGap: Expression<number>,
  otherwise: Expression<boolean>,
): RawBuilder<boolean> {
  const cases = stretches.slice(0, MAX_STRETCHES).map(({ start, end, latest, watchedSince, gapMs }) => {
    const passed =
      gapMs === null
        ? sql`${lastSeen} + ${ms} <= ${end}`
        : sql`${lastSeen} + ${msAfterGap} <= ${end + watchedSince} or ${msAfterGap} <= ${watchedSince}`;
    return sql`when ${lastSeen} between ${start} and ${latest} then ${passed}`;
  });
  return sql`(case ${sql.join(cases, sql` `)} else ${otherwise} end)`;
}

/** Errs towards true. */
export function mayBeSilentFor(timeline: Timeline, ms: Expression<number>): RawBuilder<boolean> {
  return isSilentFor(timeline, ms, ms, sql`true`);
}

/** An agent's state as SQL, for filtering and counting. */
function judgedAt<Verdict>(
  timeline: Timeline,
  late: Verdict,
  down: Verdict,
): RawBuilder<Verdict | 'new' | 'online'> {
  const { now, stretches, defaults } = timeline;
  const timeout = sql<number>`coalesce(agents."timeoutMs", ${defaults.timeoutMs})`;
  const withAllowance = sql<number>`${timeout} + case when ${timeout} < ${MAX_ALLOWANCE_MS} then ${timeout} else ${MAX_ALLOWANCE_MS} end`;
  const leastSilenceMs = (stretches[MAX_STRETCHES] ?? stretches[1])?.watchedSince ?? 0;
  const timedOut = isSilentFor(timeline, timeout, withAllowance, sql`${withAllowance} <= ${leastSilenceMs}`);
  return sql`(case
    when ${lastSeen} = agents."downAt" then ${sql.lit(down)}
    when ${lastSeen} = agents."newAt" then 'new'
    when ${lastSeen} = agents."closedAt" then ${sql.lit(late)}
    when agents.schedule is not null then
      case when ${lastSeen} = agents."slotFor" and agents."slotAt" < ${now} and agents."runningSince" is null
        then ${sql.lit(late)} else 'online' end
    when ${timedOut} then ${sql.lit(late)}
    else 'online' end)`;
}

export function stateAt(timeline: Timeline): RawBuilder<State> {
  return judgedAt<State>(timeline, 'offline', 'offline');
}

export function conditionAt(timeline: Timeline): RawBuilder<Condition> {
  return judgedAt<Condition>(timeline, 'late', 'down');
}
