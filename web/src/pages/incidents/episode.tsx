import { Link } from '@tanstack/react-router';
import { BellOff } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Episode } from '#api';
import { useProject } from '../../api/session.js';
import { formatSeconds } from '../../support/format.js';
import { Badge } from '../../ui/badge.js';
import { Elapsed } from '../../ui/time.js';

export const REASONS: Record<Episode['reason'], { title: string; since: string }> = {
  silence: { title: 'Went silent', since: 'Last heartbeat' },
  never_seen: { title: 'Never reported', since: 'Added' },
  missed_run: { title: 'Missed its run', since: 'Due' },
  overrun: { title: 'Ran for too long', since: 'Started' },
  failure: { title: 'Reported a failure', since: 'Reported' },
  pool_below_minimum: { title: 'Below its minimum', since: 'Below since' },
};

export const HOLDERS: Record<NonNullable<Episode['heldBy']>, string> = {
  silence: 'a silence',
  parent: 'its parent',
  pool: 'its pool',
};

export function EpisodeBadge({
  episode: { since, durationSeconds, endReason, heldBy },
  note = heldBy && ' · held',
}: {
  episode: Episode;
  /** Follows the time for which an open episode has lasted. */
  note?: ReactNode;
}): ReactNode {
  if (durationSeconds === null)
    return (
      <Badge tone={heldBy ? 'info' : 'bad'} icon={heldBy ? BellOff : undefined}>
        <span>
          Down for <Elapsed since={since} units={1} />
          {note}
        </span>
      </Badge>
    );
  const duration = formatSeconds(Math.round(durationSeconds));
  return endReason === 'unregistered' ? (
    <Badge tone="neutral">Removed after {duration}</Badge>
  ) : (
    <Badge tone="good">Back after {duration}</Badge>
  );
}

export function EpisodeCause({
  episode: { reason, detail, heldBy, unconfirmed },
}: {
  episode: Episode;
}): ReactNode {
  return (
    <>
      {REASONS[reason].title} {detail && <small>{detail}</small>}
      {unconfirmed && <small>Unconfirmed: its ping may have been lost</small>}
      {heldBy && <small>Held by {HOLDERS[heldBy]}</small>}
    </>
  );
}

export function AgentLink({ id, name = id }: { id: string; name?: string }): ReactNode {
  const { project } = useProject();
  return (
    <Link className="link" to="/p/$project/agent" params={{ project }} search={{ id }}>
      {name}
    </Link>
  );
}

/** Links to an episode's agent or pool. An agent's id may start with `pool:` too, so both ids are checked. */
export function SubjectLink({
  episodeId,
  agentId,
  agentName = agentId,
}: {
  episodeId: string;
  agentId: string;
  agentName?: string;
}): ReactNode {
  const { project } = useProject();
  return agentId.startsWith('pool:') && episodeId.startsWith('ep_pool_') ? (
    <Link className="link" to="/p/$project/pools" params={{ project }}>
      {agentName}
    </Link>
  ) : (
    <AgentLink id={agentId} name={agentName} />
  );
}
