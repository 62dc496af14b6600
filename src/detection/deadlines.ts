import type { Selectable } from 'kysely';
import type { AgentTable } from '../db/schema.js';
import { silenceSince, thresholdsOf, untilConfirmed } from './silence.js';
import type { Timeline } from './timeline.js';

export const WATCHED_COLUMNS = ['key', 'lastSeen', 'newAt', 'downAt', 'timeoutMs', 'graceMs'] as const;
export type WatchedAgent = Pick<Selectable<AgentTable>, (typeof WATCHED_COLUMNS)[number]>;

export function isNew({ lastSeen, newAt }: WatchedAgent): boolean {
  return lastSeen === newAt;
}

/**
 * The least watched time until the agent can be confirmed down: zero or less once it is due, and
 * null while it has an open episode.
 */
export function untilDeadline(agent: WatchedAgent, { stretches, defaults }: Timeline): number | null {
  if (agent.downAt !== null) return null;
  const thresholds = thresholdsOf(agent, defaults);
  // A new agent has no deadline, but a heartbeat at this very moment would give it one.
  const silence = isNew(agent) ? { silentMs: 0, gapMs: null } : silenceSince(stretches, agent.lastSeen);
  return untilConfirmed(silence, thresholds);
}

export function isDue(agent: WatchedAgent, timeline: Timeline): boolean {
  return (untilDeadline(agent, timeline) ?? Infinity) <= 0;
}
