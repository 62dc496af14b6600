import { Link } from '@tanstack/react-router';
import { type ReactNode, use } from 'react';
import { useProject } from '../../api/session.js';
import { StaleContext } from '../../api/staleness.js';
import type { Agent, Condition, ConditionCounts } from '../../api/types.js';
import { useNow } from '../../support/clock.js';
import { formatSpan } from '../../support/format.js';
import { Badge, type Tone } from '../../ui/badge.js';
import { Elapsed } from '../../ui/time.js';

/** The worst first. */
export const CONDITIONS: Condition[] = ['down', 'late', 'online', 'new'];

export const LOOKS: Record<Condition, { title: string; tone: Tone; meaning: string }> = {
  down: { title: 'Down', tone: 'bad', meaning: 'Confirmed outage' },
  late: { title: 'Late', tone: 'warn', meaning: 'Silent, within grace' },
  online: { title: 'Online', tone: 'good', meaning: 'Beating on time' },
  new: { title: 'New', tone: 'neutral', meaning: 'No heartbeat yet' },
};

export function totalOf(counts: ConditionCounts): number {
  return CONDITIONS.reduce((sum, condition) => sum + counts[condition], 0);
}

function Countdown({ until }: { until: string }): ReactNode {
  const seconds = Math.ceil((Date.parse(until) - useNow()) / 1000);
  return seconds > 0 ? ` · pages in ${formatSpan(seconds)}` : ' · about to page';
}

export function ConditionBadge({ agent: { condition, pagesAt, episode } }: { agent: Agent }): ReactNode {
  const { title, tone } = LOOKS[condition];
  if (use(StaleContext)) return <Badge tone="neutral">Was {title.toLowerCase()}</Badge>;
  return (
    <Badge tone={tone}>
      <span>
        {title}
        {condition === 'late' && pagesAt && <Countdown until={pagesAt} />}
        {condition === 'down' && episode && (
          <>
            {' '}
            for <Elapsed since={episode.lastSeen} parts={1} />
          </>
        )}
      </span>
    </Badge>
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
