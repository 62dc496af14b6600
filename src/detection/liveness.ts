import type { Selectable } from 'kysely';
import type { AgentTable } from '../agents/tables.js';
import { fromJson } from '../db/json.js';
import { slotOwedAfter } from '../support/cron.js';
import { HOUR, MINUTE } from '../support/time.js';
import {
  MAX_ALLOWANCE_MS,
  type Silence,
  silenceSince,
  type Thresholds,
  thresholdsOf,
  untilConfirmed,
} from '../time/stretches.js';
import type { Timeline } from '../time/watched-time.js';
import type { EpisodeReason } from './tables.js';

export const WATCHED_COLUMNS = [
  'key',
  'lastSeen',
  'newAt',
  'downAt',
  'timeoutMs',
  'graceMs',
  'firstContactMs',
  'schedule',
  'slotAt',
  'slotFor',
  'runningSince',
  'maxRunMs',
  'ephemeral',
] as const;
export type WatchedAgent = Pick<Selectable<AgentTable>, (typeof WATCHED_COLUMNS)[number]>;

/** A job reports when it has finished, which the grace for a worker would not allow for. */
export const JOB_GRACE_MS = HOUR;

/** A slot is a time of day, which a gap brings nearer in steady time, and a success can owe one this near. */
const JOB_REVIEW_MS = MINUTE / 2;

/** One way in which an agent can become due. */
export interface Deadline extends Silence {
  reason: EpisodeReason;
  /** When the trouble began. */
  since: number;
  /** The watched time until it is confirmed; zero or less once it is due. */
  waitMs: number;
}

export function isNew({ lastSeen, newAt }: Pick<WatchedAgent, 'lastSeen' | 'newAt'>): boolean {
  return lastSeen === newAt;
}

/** Whether timeout + grace after `lastSeen` is the only deadline that it can have. */
export function isPlain(agent: WatchedAgent): boolean {
  return (
    agent.schedule === null && agent.runningSince === null && (agent.firstContactMs === null || !isNew(agent))
  );
}

export function effectiveThresholds(agent: WatchedAgent, defaults: Thresholds): Thresholds {
  return thresholdsOf(agent, agent.schedule === null ? defaults : { ...defaults, graceMs: JOB_GRACE_MS });
}

/** Neither a grace of 0 nor the default one for workers says how long a run may take. */
export function maxRunOf({ maxRunMs, graceMs }: WatchedAgent): number {
  return maxRunMs ?? (graceMs || JOB_GRACE_MS);
}

export function owedSlotOf({ schedule, lastSeen, slotAt, slotFor }: WatchedAgent): number | null {
  if (schedule === null) return null;
  if (slotFor === lastSeen) return slotAt;
  return Math.min(slotOwedAfter(fromJson(schedule), lastSeen), Number.MAX_SAFE_INTEGER);
}

function afterSilence(
  { stretches }: Timeline,
  reason: EpisodeReason,
  since: number,
  thresholds: Thresholds,
): Deadline {
  const silence = silenceSince(stretches, since);
  return { reason, since, ...silence, waitMs: untilConfirmed(silence, thresholds) };
}

function missedRun({ stretches, now }: Timeline, slot: number, graceMs: number): Deadline {
  const silence = slot > now ? { silentMs: now - slot, gapMs: null } : silenceSince(stretches, slot);
  const allowanceMs = silence.gapMs === null ? 0 : MAX_ALLOWANCE_MS;
  return { reason: 'missed_run', since: slot, ...silence, waitMs: graceMs + allowanceMs - silence.silentMs };
}

/** The agent's nearest deadline, if it has one and has no open episode. */
export function deadlineOf(agent: WatchedAgent, timeline: Timeline): Deadline | undefined {
  if (agent.downAt !== null) return undefined;
  const { lastSeen, runningSince, firstContactMs } = agent;
  const thresholds = effectiveThresholds(agent, timeline.defaults);
  const overrun =
    runningSince === null
      ? undefined
      : afterSilence(timeline, 'overrun', runningSince, {
          timeoutMs: maxRunOf(agent),
          graceMs: 0,
        });
  if (isNew(agent)) {
    return (
      overrun ??
      (firstContactMs === null
        ? undefined
        : afterSilence(timeline, 'never_seen', lastSeen, { timeoutMs: firstContactMs, graceMs: 0 }))
    );
  }
  // A run with a maximum of its own may take longer than the grace.
  if (overrun && agent.maxRunMs !== null) return overrun;
  const slot = owedSlotOf(agent);
  const silent =
    slot === null
      ? afterSilence(timeline, 'silence', lastSeen, thresholds)
      : missedRun(timeline, slot, thresholds.graceMs);
  return overrun && overrun.waitMs < silent.waitMs ? overrun : silent;
}

/** How soon a heartbeat, by cancelling an allowance or starting the watch, could give a nearer deadline. */
export function longestReviewMs(agent: WatchedAgent, defaults: Thresholds): number {
  const { timeoutMs, graceMs } = effectiveThresholds(agent, defaults);
  return agent.schedule === null ? timeoutMs + graceMs : JOB_REVIEW_MS;
}

/** The watched time until an ephemeral agent that is down, or never beat, is cleared away. */
export function untilCleared(agent: WatchedAgent, timeline: Timeline, retentionMs: number): number {
  const isGone =
    agent.downAt === agent.lastSeen ||
    (isNew(agent) && agent.firstContactMs === null && agent.runningSince === null);
  if (!agent.ephemeral || !isGone) return Infinity;
  const silence = silenceSince(timeline.stretches, Math.max(agent.lastSeen, agent.runningSince ?? 0));
  return untilConfirmed(silence, effectiveThresholds(agent, timeline.defaults)) + retentionMs;
}
