import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { deadlineAfter, JOB_GRACE_MS } from '../liveness.js';
import type { Trouble } from './trouble.js';

export const OVERRUN: Trouble = {
  noun: 'jobs',
  one: 'is running for too long',
  past: 'ran for too long',
  many: 'are running for too long',
  since: 'Started at',
  isSilence: false,
  comesOfSilence: true,
};

/** A job's own grace stands in for a maximum, unless it is 0. The workers' default grace would be far too short. */
export function maxRunOf({ maxRunMs, graceMs }: DeadlineRow): number {
  return maxRunMs ?? (graceMs || JOB_GRACE_MS);
}

/** A run that reported its start has not finished in time. */
export function overrun(agent: DeadlineRow, watched: WatchedTime): Deadline | undefined {
  if (agent.runningSince === null) return undefined;
  return deadlineAfter(watched, 'overrun', agent.runningSince, { timeoutMs: maxRunOf(agent), graceMs: 0 });
}
