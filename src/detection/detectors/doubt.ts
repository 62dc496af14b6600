import { fromJson } from '../../db/json.js';
import { distinct } from '../../support/collections.js';
import { nextSlot } from '../../support/schedule/slots.js';
import { elapsedSince, elapsedSinceDue, sinceLastGap, untilFirstGap } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { EpisodeRow } from '../episodes/episodes.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { effectiveThresholds, excuseOf } from '../liveness.js';

/** Makes an episode unconfirmed: the one ping that would have prevented it may have been lost. */
export interface Doubt {
  /** The next ping that is owed has been missed too once this much watched time has passed since `from`. */
  from: number;
  /** Null if no ping is owed. */
  afterMs: number | null;
}

type Overdue = Omit<Deadline, 'waitMs'>;

/** The last instant since that time when a ping of the agent may have been lost, if there is one. */
function lastBlindAt(agent: DeadlineRow, watched: WatchedTime, since: number): number | undefined {
  const { stretches } = watched;
  const gapEnd = (elapsedSince(stretches, since).gapMs ?? 0) > 0 ? stretches[0]?.start : undefined;
  const instants = distinct([gapEnd, excuseOf(agent, watched)]).filter((time) => time >= since);
  return instants.length > 0 ? Math.max(...instants) : undefined;
}

function doubtOfSilence(
  agent: DeadlineRow,
  { since, watchedMs }: Overdue,
  watched: WatchedTime,
): Doubt | undefined {
  const { stretches, defaults } = watched;
  const { timeoutMs, graceMs } = effectiveThresholds(agent, defaults);
  const mayHaveLeft = untilFirstGap(stretches, since) <= timeoutMs || excuseOf(agent, watched) !== undefined;
  if (agent.ephemeral && mayHaveLeft && lastBlindAt(agent, watched, since))
    return { from: since, afterMs: null };
  // An agent that beats more often than every half of its window has missed some other heartbeat too.
  if (!lastBlindAt(agent, watched, since + (timeoutMs + graceMs) / 2)) return undefined;
  const afterMs = Math.min(watchedMs - sinceLastGap(stretches), timeoutMs) + timeoutMs + graceMs;
  return afterMs > watchedMs ? { from: since, afterMs } : undefined;
}

function doubtOfRun(
  agent: DeadlineRow,
  { reason, since, watchedMs }: Overdue,
  watched: WatchedTime,
): Doubt | undefined {
  const blindAt = lastBlindAt(agent, watched, since);
  if (blindAt === undefined) return undefined;
  const { timeoutMs, graceMs } = effectiveThresholds(agent, watched.defaults);
  if (agent.schedule === null) return { from: watched.now, afterMs: timeoutMs + graceMs };
  const schedule = fromJson(agent.schedule);
  // A job with several slots in its grace has missed more than one ping.
  if (reason === 'missed_run' && nextSlot(schedule, nextSlot(schedule, since)) <= since + watchedMs)
    return undefined;
  return { from: nextSlot(schedule, blindAt), afterMs: Math.max(graceMs, agent.maxRunMs ?? 0) };
}

export function doubtOf(agent: DeadlineRow, trouble: Overdue, watched: WatchedTime): Doubt | undefined {
  if (trouble.reason === 'silence') return doubtOfSilence(agent, trouble, watched);
  return trouble.reason === 'missed_run' || trouble.reason === 'overrun'
    ? doubtOfRun(agent, trouble, watched)
    : undefined;
}

/** The watched time until an episode is confirmed; zero or less if it is. */
export function untilBeyondDoubt({ doubt, reason }: EpisodeRow, { stretches, now }: WatchedTime): number {
  if (doubt === null || reason === 'failure') return 0;
  const { from, afterMs } = fromJson(doubt);
  return (afterMs ?? Infinity) - elapsedSinceDue(stretches, from, now).watchedMs;
}
