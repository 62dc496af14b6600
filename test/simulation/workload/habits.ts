import { MINUTE, SECOND } from '../../../src/support/time.js';
import type { Habit } from '../cluster/receivers.js';
import type { Context } from '../context.js';

/** Room for one episode and not for two, or for two and not for three. */
const BODY_LIMITS = [1100, 1700];

/** It takes nothing for a part of the storm, so that a backlog builds up. */
function outage({ random, clock }: Context): Habit {
  const from = random.between(0, 8 * SECOND);
  const until = from + random.between(6 * SECOND, 14 * SECOND);
  const failure = random.pick(['503', 'refused'] as const);
  return () => (clock.now() >= from && clock.now() < until ? failure : undefined);
}

/** It takes nothing until a little after that must have been announced. */
export function longOutage({ clock }: Context): Habit {
  let until: number | undefined;
  return () => (clock.now() < (until ??= clock.now() + 5 * MINUTE + 15 * SECOND) ? '503' : undefined);
}

function rejection(context: Context, pattern: RegExp, status: '400' | '422'): Habit {
  return (body) => (context.stormy && pattern.test(body) ? status : undefined);
}

/** What a channel's receiver will not take, if there is anything. */
export function someHabit(context: Context, isForPeople: boolean): Habit | undefined {
  const { random } = context;
  if (random.chance(0.09)) return outage(context);
  if (isForPeople)
    return random.chance(0.04) ? rejection(context, /"resolve"|The outage lasted/, '400') : undefined;
  if (random.chance(0.08))
    return rejection(context, random.pick([/"agent.online"/, /"agent.online"/, /"(job|db)-1"/]), '422');
  const limit = random.chance(0.1) ? random.pick(BODY_LIMITS) : Infinity;
  return (body) => (body.length > limit ? '413' : undefined);
}
