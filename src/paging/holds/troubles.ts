import type { AgentRow } from '../../agents/select.js';
import { fromJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import type { Deadline } from '../../detection/liveness.js';
import { effectiveThresholds, isNew } from '../../detection/liveness.js';
import type { Subject } from '../../detection/services.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { OutageRow } from '../outages/outage.js';
import type { Holdable } from './hold.js';

/** An episode as holds judge it: by its subject's present labels and parent, and what its outage remembers. */
export function troubleOf(
  episode: EpisodeRow,
  subject: Subject,
  outage: OutageRow | undefined,
  now: number,
): Holdable {
  const { project, poolKey, reason, since, timeoutMs, graceMs, openedAt, lastSeen } = episode;
  const { parentKey } = subject;
  const wasCutOff = outage?.hold === 'parent_late' || outage?.hold === 'parent_down';
  const remembered = outage?.parentKey === parentKey ? outage : undefined;
  return {
    project,
    poolKey,
    reason,
    timeoutMs,
    graceMs,
    parentKey,
    since: episode.failedAt ?? since,
    openedAt,
    labels: fromJson(subject.labels),
    heardAt: subject.newAt === lastSeen ? null : reason === 'overrun' ? Math.max(lastSeen, since) : lastSeen,
    failedAt: episode.lastFailedAt ?? episode.failedAt,
    schedule: subject.schedule,
    freshFrom: remembered ? (wasCutOff ? now : remembered.freshFrom) : null,
  };
}

/** The trouble that an agent will have at that deadline, if it sends nothing more. */
export function foreseenTroubleOf(
  agent: AgentRow,
  { reason, since, waitMs }: Deadline,
  watched: WatchedTime,
): Holdable {
  return {
    project: agent.project,
    poolKey: null,
    reason,
    since,
    openedAt: watched.now + waitMs,
    ...effectiveThresholds(agent, watched.defaults),
    labels: fromJson(agent.labels),
    parentKey: agent.parentKey,
    heardAt: isNew(agent) ? null : agent.lastSeen,
    failedAt: null,
    schedule: agent.schedule,
    freshFrom: null,
  };
}
