import { type ReactNode, use } from 'react';
import type { Agent, Condition, ConditionCounts } from '#api';
import { StaleContext } from '../../api/staleness.js';
import { useNow } from '../../support/clock.js';
import { formatSeconds } from '../../support/format.js';
import { Badge, type Tone } from '../../ui/badge.js';
import { EpisodeBadge, HOLDERS } from '../incidents/episode.js';

/** Ordered with the worst condition first. */
export const CONDITIONS: Condition[] = ['down', 'late', 'online', 'new'];

export const LOOKS: Record<Condition, { title: string; tone: Tone; meaning: string }> = {
  down: { title: 'Down', tone: 'bad', meaning: 'Confirmed outage' },
  late: { title: 'Late', tone: 'warn', meaning: 'Silent, within grace' },
  online: { title: 'Online', tone: 'good', meaning: 'Reporting on time' },
  new: { title: 'New', tone: 'neutral', meaning: 'No heartbeat yet' },
};

export function totalOf(counts: ConditionCounts): number {
  return CONDITIONS.reduce((sum, condition) => sum + counts[condition], 0);
}

function Countdown({ until }: { until: string }): ReactNode {
  const seconds = Math.ceil((Date.parse(until) - useNow()) / 1000);
  return seconds > 0 ? `pages in ${formatSeconds(seconds)}` : 'about to page';
}

/** When it will page, or else what keeps it from paging. */
function Outlook({ agent: { pagesAt, heldBy } }: { agent: Agent }): ReactNode {
  if (!pagesAt) return heldBy && ` · held by ${HOLDERS[heldBy]}`;
  return (
    <>
      {heldBy ? ' · held, ' : ' · '}
      <Countdown until={pagesAt} />
    </>
  );
}

export function ConditionBadge({ agent }: { agent: Agent }): ReactNode {
  const { condition, episode } = agent;
  const { title, tone } = LOOKS[condition];
  if (use(StaleContext)) return <Badge tone="neutral">Was {title.toLowerCase()}</Badge>;
  if (condition === 'down' && episode)
    return <EpisodeBadge episode={episode} note={<Outlook agent={agent} />} />;
  return (
    <Badge tone={tone}>
      <span>
        {title}
        {condition !== 'online' && <Outlook agent={agent} />}
      </span>
    </Badge>
  );
}
