import { type RawBuilder, sql } from 'kysely';
import { z } from 'zod';
import { MAX_ALLOWANCE_MS } from './silence.js';
import type { Timeline } from './timeline.js';

export const State = z.enum(['new', 'online', 'offline']);
export type State = z.output<typeof State>;

/** Keeps the statement small after a crash loop. An older silence shows as this long at least. */
const MAX_STRETCHES = 50;

/**
 * An agent's state as SQL, for filtering and counting. It is `untilOffline` turned round: given
 * the stretch that `lastSeen` lies in, the timeout has passed or it has not.
 */
export function stateAt({ stretches, defaults }: Timeline): RawBuilder<State> {
  const lastSeen = sql.ref('agents.lastSeen');
  const timeout = sql`coalesce(agents."timeoutMs", ${defaults.timeoutMs})`;
  const withAllowance = sql`${timeout} + case when ${timeout} < ${MAX_ALLOWANCE_MS} then ${timeout} else ${MAX_ALLOWANCE_MS} end`;
  const cases = stretches.slice(0, MAX_STRETCHES).map(({ start, end, latest, watchedSince, gapMs }) => {
    const timedOut =
      gapMs === null
        ? sql`${lastSeen} + ${timeout} <= ${end}`
        : sql`${lastSeen} + ${withAllowance} <= ${end + watchedSince} or ${withAllowance} <= ${watchedSince}`;
    return sql`when ${lastSeen} between ${start} and ${latest} then ${timedOut}`;
  });
  const otherwise = (stretches[MAX_STRETCHES] ?? stretches[1])?.watchedSince ?? 0;
  return sql`(case
    when ${lastSeen} = agents."downAt" then 'offline'
    when ${lastSeen} = agents."newAt" then 'new'
    when ${lastSeen} = agents."closedAt" then 'offline'
    when (case ${sql.join(cases, sql` `)} else ${withAllowance} <= ${otherwise} end) then 'offline'
    else 'online' end)`;
}
