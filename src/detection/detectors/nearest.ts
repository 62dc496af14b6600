import { fromJson } from '../../db/json.js';
import { isReadable } from '../../support/schedule/schedule.js';
import { elapsedSince, MAX_ALLOWANCE_MS } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { effectiveThresholds, excuseOf, isNew, untilConfirmed } from '../liveness.js';
import type { EpisodeReason } from '../tables.js';
import { missedHeartbeats, neverSeen } from './heartbeat.js';
import { missedRun } from './missed-run.js';
import { overrun } from './overrun.js';

function nearestDeadline(agent: DeadlineRow, watched: WatchedTime): Deadline | undefined {
  if (agent.downAt !== null) return undefined;
  // The sweep reports such a job, and no other reader should fail because of it.
  if (agent.schedule !== null && agent.slotFor !== agent.lastSeen && !isReadable(fromJson(agent.schedule)))
    return undefined;
  const run = overrun(agent, watched);
  if (isNew(agent))
    return (
      run ??
      neverSeen(agent, watched) ??
      (agent.waitForFirstRun === 1 ? undefined : missedRun(agent, watched))
    );
  // A run with a maximum of its own may take longer than the grace.
  if (run && agent.maxRunMs !== null) return run;
  const silent = missedRun(agent, watched) ?? missedHeartbeats(agent, watched);
  return run && run.waitMs < silent.waitMs ? run : silent;
}

/** The agent's nearest deadline, if it has one and has no open episode. */
export function deadlineOf(agent: DeadlineRow, watched: WatchedTime): Deadline | undefined {
  const deadline = nearestDeadline(agent, watched);
  const excusedAt = excuseOf(agent, watched);
  if (!deadline || excusedAt === undefined || excusedAt < deadline.since) return deadline;
  // A refused heartbeat shows that the agent was alive. A job whose success was refused gets time to send it again.
  const isJob = deadline.reason === 'missed_run' || deadline.reason === 'overrun';
  const thresholds = isJob
    ? { timeoutMs: MAX_ALLOWANCE_MS, graceMs: 0 }
    : effectiveThresholds(agent, watched.defaults);
  const waitMs = untilConfirmed(elapsedSince(watched.stretches, excusedAt), thresholds);
  return { ...deadline, waitMs: Math.max(deadline.waitMs, waitMs) };
}

/** The reason that an agent's outage would have if it sent nothing more, now or after its first heartbeat. */
export function reasonIfSilent(agent: DeadlineRow): EpisodeReason {
  if (isNew(agent) && agent.firstContactMs !== null) return 'never_seen';
  return agent.schedule === null ? 'silence' : 'missed_run';
}
