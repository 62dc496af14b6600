import type { Selectable } from 'kysely';
import type { AgentTable } from '../agents/tables.js';
import { HOUR } from '../support/time.js';
import type { Elapsed } from '../time/stretches.js';
import { elapsedSince, MAX_ALLOWANCE_MS } from '../time/stretches.js';
import type { WatchedTime } from '../time/watched-time.js';
import { type Thresholds, thresholdsOf } from '../time/watched-time.js';
import type { EpisodeReason } from './tables.js';

// When an agent counts as offline, and when its outage is confirmed. `liveness-sql.ts` says the same in SQL.

export const DEADLINE_COLUMNS = [
  'key',
  'lastSeen',
  'newAt',
  'downAt',
  'timeoutMs',
  'graceMs',
  'firstContactMs',
  'waitForFirstRun',
  'schedule',
  'slotAt',
  'slotFor',
  'runningSince',
  'maxRunMs',
  'ephemeral',
] as const;
export type DeadlineRow = Pick<Selectable<AgentTable>, (typeof DEADLINE_COLUMNS)[number]>;

/** A job's default grace. It reports only when it has finished, so the workers' default would be too short. */
export const JOB_GRACE_MS = HOUR;

export function isNew({ lastSeen, newAt }: Pick<DeadlineRow, 'lastSeen' | 'newAt'>): boolean {
  return lastSeen === newAt;
}

export function effectiveThresholds(agent: DeadlineRow, defaults: Thresholds): Thresholds {
  return thresholdsOf(agent, agent.schedule === null ? defaults : { ...defaults, graceMs: JOB_GRACE_MS });
}

/** The watched time left until an agent is offline. A gap may have swallowed a heartbeat, so any gaps earn one allowance. */
export function untilOffline({ watchedMs, gapMs }: Elapsed, { timeoutMs }: Thresholds): number {
  return timeoutMs + (gapMs === null ? 0 : Math.min(timeoutMs, MAX_ALLOWANCE_MS)) - watchedMs;
}

/** The watched time left until its outage is confirmed. */
export function untilConfirmed(elapsed: Elapsed, thresholds: Thresholds): number {
  return untilOffline(elapsed, thresholds) + thresholds.graceMs;
}

/** One way in which an agent can become due. */
export interface Deadline extends Elapsed {
  reason: EpisodeReason;
  /** When the trouble began. */
  since: number;
  /** A sentence for the page. */
  detail?: string;
  /** The watched time until it is confirmed; zero or less once it is due. */
  waitMs: number;
}

/** The deadline that falls a timeout and a grace after the given time. */
export function deadlineAfter(
  watched: WatchedTime,
  reason: EpisodeReason,
  since: number,
  thresholds: Thresholds,
): Deadline {
  const elapsed = elapsedSince(watched.stretches, since);
  return { reason, since, ...elapsed, waitMs: untilConfirmed(elapsed, thresholds) };
}

/** When the agent last sent a ping that was not stored, unless a later one was. */
export function excuseOf({ key, lastSeen }: DeadlineRow, { excuses }: WatchedTime): number | undefined {
  const at = excuses.get(key);
  return at !== undefined && at > lastSeen ? at : undefined;
}
