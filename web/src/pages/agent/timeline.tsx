import { keepPreviousData } from '@tanstack/react-query';
import { Link } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import type { Agent, AgentTimeline } from '#api';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatActor, formatMoment, formatSeconds, plural } from '../../support/format.js';
import { Segments } from '../../ui/fields.js';
import { Card, Loaded } from '../../ui/layout.js';
import { byId, Table } from '../../ui/table.js';
import { Moment } from '../../ui/time.js';
import { EpisodeBadge, EpisodeCause } from '../incidents/episode.js';

const RANGES: [days: string, text: string][] = [
  ['1', '24 h'],
  ['7', '7 d'],
  ['30', '30 d'],
];
const MAX_LISTED = 10;

function Bar({ agent, timeline }: { agent: Agent; timeline: AgentTimeline }): ReactNode {
  const from = Date.parse(timeline.from);
  const spanMs = Math.max(1, Date.parse(timeline.to) - from);
  const shareAt = (time: string | null): number =>
    Math.min(1, Math.max(0, (Date.parse(time ?? timeline.to) - from) / spanMs));
  const stretches = [
    ...timeline.episodes.map(({ since, endedAt }) => ({
      look: 'bad',
      name: 'Outage',
      start: since,
      end: endedAt,
    })),
    // Jobs get no late stretch: they are late from when a run was due, not from `lastSeen`.
    ...(agent.condition === 'late' && agent.lastSeen && !agent.schedule
      ? [{ look: 'warn', name: 'Late', start: agent.lastSeen, end: null }]
      : []),
    ...timeline.gaps.map(({ startedAt, endedAt }) => ({
      look: 'gap',
      name: 'Not watching',
      start: startedAt,
      end: endedAt,
    })),
  ];
  const downShare = timeline.episodes.reduce(
    (sum, { since, endedAt }) => sum + shareAt(endedAt) - shareAt(since),
    0,
  );
  // Rounded down, so that any outage keeps it from reading 100%.
  const uptime = `${Math.max(0, Math.floor((1 - downShare) * 10_000) / 100)}%`;
  const isNew = agent.condition === 'new';
  const gist = `${plural(timeline.episodes.length, 'outage')} in ${formatSeconds(Math.round(spanMs / 1000))}`;
  return (
    <div className="card-body timeline">
      <p className="muted">
        <span className="tile-value">{isNew ? '–' : uptime}</span> {isNew ? 'No heartbeat yet' : gist}
      </p>
      <div
        className={`timeline-bar ${isNew ? 'neutral' : 'good'}`}
        role="img"
        aria-label={`${gist}, and ${plural(timeline.gaps.length, 'gap')} in watching`}
      >
        {stretches.map(({ look, name, start, end }) => (
          <i
            key={look + start}
            className={look}
            title={`${name}: ${formatMoment(start)} to ${end ? formatMoment(end) : 'now'}`}
            style={{
              left: `min(${shareAt(start) * 100}%, 100% - 4px)`,
              width: `${(shareAt(end) - shareAt(start)) * 100}%`,
            }}
          />
        ))}
      </div>
      <div className="timeline-foot">
        <Moment time={timeline.from} />
        <span className="legend">
          <span>
            <i className="good" /> No outage
          </span>
          <span>
            <i className="bad" /> Outage
          </span>
          <span>
            <i className="gap" /> Not watching
          </span>
        </span>
        Now
      </div>
    </div>
  );
}

export function Timeline({ agent }: { agent: Agent }): ReactNode {
  const { project } = useProject();
  const [days, setDays] = useState('7');
  const query = useLive(
    '/projects/{project}/agents/{id}/timeline',
    { project, id: agent.id, query: { days: Number(days) } },
    { placeholderData: keepPreviousData },
  );
  return (
    <Card
      title="Uptime"
      actions={<Segments label="Range" options={RANGES} value={days} onChange={setDays} />}
    >
      <Loaded query={query}>
        {(timeline) => (
          <>
            <Bar agent={agent} timeline={timeline} />
            <Table
              items={timeline.episodes.slice(0, MAX_LISTED)}
              keyOf={byId}
              empty={null}
              columns={{
                'Latest outages': ({ id, since }) => (
                  <Link className="link" to="/p/$project/episodes/$id" params={{ project, id }}>
                    <Moment time={since} />
                  </Link>
                ),
                State: (episode) => <EpisodeBadge episode={episode} />,
                Why: (episode) => <EpisodeCause episode={episode} />,
                Acknowledged: ({ acknowledgedBy }) =>
                  acknowledgedBy ? formatActor(acknowledgedBy) : <span className="muted">No</span>,
              }}
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}
