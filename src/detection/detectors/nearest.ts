import type { WatchedTime } from '../../time/watched-time.js';
import type { Deadline, DeadlineRow } from '../liveness.js';
import { isNew } from '../liveness.js';
import type { EpisodeReason } from '../tables.js';
import { missedHeartbeats, neverSeen } from './heartbeat.js';
import { missedRun } from './missed-run.js';
import { overrun } from './overrun.js';

/** The agent's nearest deadline, if it has one and has no open episode. */
export function deadlineOf(agent: DeadlineRow, watched: WatchedTime): Deadline | undefined {
  if (agent.downAt !== null) return undefined;
  const run = overrun(agent, watched);
  if (isNew(agent)) return run ?? neverSeen(agent, watched);
  // A run with a maximum of its own may take longer than the grace.
  if (run && agent.maxRunMs !== null) return run;
  const silent = missedRun(agent, watched) ?? missedHeartbeats(agent, watched);
  return run && run.waitMs < silent.waitMs ? run : silent;
}

/** The reason that an agent's outage would have if it sent nothing more. */
export function reasonIfSilent(agent: { isJob: boolean; owesFirstContact: boolean }): EpisodeReason {
  if (agent.owesFirstContact) return 'never_seen';
  return agent.isJob ? 'missed_run' : 'silence';
}
