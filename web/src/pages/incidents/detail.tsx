import type { ReactNode } from 'react';
import type { IncidentMessage } from '#api';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatCount } from '../../support/format.js';
import { Card, Loaded } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Moment } from '../../ui/time.js';
import { EpisodeBadge, EpisodeCause, SubjectLink } from './episode.js';
import { DeliveryBadge, eventName } from './status.js';

function Message({
  message: { channelName, events, status, attempts },
}: {
  message: IncidentMessage;
}): ReactNode {
  return (
    <li className="message">
      <div className="actions">
        <span className="grow">
          {events.map(eventName).join(', ')} to <strong>{channelName}</strong>
        </span>
        <DeliveryBadge status={status} attempts={attempts.length} />
      </div>
      <ol>
        {attempts.map(({ number, at, durationMs, error }) => (
          <li key={number}>
            <small>
              Attempt {number} · <Moment time={at} /> · {formatCount(Math.round(durationMs))} ms
              {error && <span className="bad toned"> · {error}</span>}
            </small>
          </li>
        ))}
      </ol>
    </li>
  );
}

/** The agents, jobs and pools in an incident, and what was sent about it. */
export function IncidentDetail({ id, episodeCount }: { id: string; episodeCount: number }): ReactNode {
  const { project } = useProject();
  const episodes = usePaged('/projects/{project}/incidents/{id}/episodes', {
    project,
    id,
    query: { limit: 10 },
  });
  const messages = usePaged('/projects/{project}/incidents/{id}/messages', { project, id });
  return (
    <div className="columns">
      <Card title={`${formatCount(episodeCount)} affected`}>
        <PagedTable
          list={episodes}
          keyOf={byId}
          empty="Its episodes have been pruned."
          columns={{
            Name: (episode) => <SubjectLink episodeId={episode.id} {...episode} />,
            State: (episode) => <EpisodeBadge episode={episode} />,
            Why: (episode) => (
              <>
                <EpisodeCause episode={episode} />{' '}
                <small>
                  <Moment time={episode.since} />
                </small>
              </>
            ),
          }}
        />
      </Card>
      <Card title="Deliveries">
        <Loaded query={messages.query}>
          {({ items }) =>
            items.length === 0 ? (
              <p className="card-body muted">Nothing has been sent to a channel.</p>
            ) : (
              <ul>
                {items.map((message) => (
                  <Message key={message.key} message={message} />
                ))}
              </ul>
            )
          }
        </Loaded>
      </Card>
    </div>
  );
}
