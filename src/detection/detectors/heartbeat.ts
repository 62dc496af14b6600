import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { deadlineAfter, effectiveThresholds } from '../liveness.js';
import type { Trouble } from './trouble.js';

export const SILENCE: Trouble = {
  noun: 'agents',
  one: 'is down',
  past: 'was down',
  many: 'are down',
  since: 'Silent since',
  isSilence: true,
  comesOfSilence: true,
};

export const NEVER_SEEN: Trouble = {
  noun: 'agents',
  one: 'has never reported',
  past: 'was late with its first report',
  many: 'have never reported',
  since: 'Registered at',
  isSilence: true,
  comesOfSilence: true,
};

/** An agent has sent no heartbeat for its timeout and its grace. */
export function missedHeartbeats(agent: DeadlineRow, watched: WatchedTime): Deadline {
  return deadlineAfter(watched, 'silence', agent.lastSeen, effectiveThresholds(agent, watched.defaults));
}

/** A new agent has not sent its first heartbeat in the time that it was given, if it was given one. */
export function neverSeen(
  { lastSeen, firstContactMs }: DeadlineRow,
  watched: WatchedTime,
): Deadline | undefined {
  if (firstContactMs === null) return undefined;
  return deadlineAfter(watched, 'never_seen', lastSeen, { timeoutMs: firstContactMs, graceMs: 0 });
}
