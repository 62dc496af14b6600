import { maxRunOf } from '../../agents/run-times.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { deadlineAfter } from '../liveness.js';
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

/** A run that reported its start has not finished in time. */
export function overrun(agent: DeadlineRow, watched: WatchedTime): Deadline | undefined {
  if (agent.runningSince === null) return undefined;
  return deadlineAfter(watched, 'overrun', agent.runningSince, { timeoutMs: maxRunOf(agent), graceMs: 0 });
}
