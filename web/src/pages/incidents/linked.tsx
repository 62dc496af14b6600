import { Link, useParams } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import type { Episode, Incident } from '../../api/types.js';
import { formatSpan } from '../../support/format.js';
import { LabelChips } from '../../ui/badge.js';
import { Card, Facts, Loaded, Page } from '../../ui/layout.js';
import { Moment } from '../../ui/time.js';
import { AgentLink } from '../agents/condition.js';
import { IncidentDetail } from './detail.js';
import { Acknowledge, EpisodeBadge, IncidentBadge, IncidentGist } from './status.js';

function useIncidentPath(id: string): string {
  return `${useProject().path}/incidents/${encodeURIComponent(id)}`;
}

export function IncidentPage(): ReactNode {
  const { id } = useParams({ from: '/in/p/$project/incidents/$id' });
  return (
    <Loaded query={useLive<Incident>(useIncidentPath(id))}>
      {(incident) => (
        <Page
          title={incident.title}
          about={
            <div className="actions">
              <IncidentBadge incident={incident} />
              <IncidentGist incident={incident} />
              <LabelChips labels={incident.labels} />
            </div>
          }
          actions={<Acknowledge kind="incidents" subject={incident} />}
        >
          <IncidentDetail key={id} {...incident} />
        </Page>
      )}
    </Loaded>
  );
}

function ItsIncident({ id }: { id: string }): ReactNode {
  const { project } = useProject();
  return (
    <Loaded query={useLive<Incident>(useIncidentPath(id))}>
      {(incident) => (
        <>
          <h2>
            Incident:{' '}
            <Link className="link" to="/p/$project/incidents/$id" params={{ project, id }}>
              {incident.title}
            </Link>
          </h2>
          <IncidentDetail {...incident} />
        </>
      )}
    </Loaded>
  );
}

export function EpisodePage(): ReactNode {
  const { id } = useParams({ from: '/in/p/$project/episodes/$id' });
  const query = useLive<Episode & { incidentId: string | null }>(
    `${useProject().path}/episodes/${encodeURIComponent(id)}`,
  );
  return (
    <Loaded query={query}>
      {(episode) => (
        <Page
          title={`Outage of ${episode.agentName}`}
          about={<EpisodeBadge episode={episode} />}
          actions={<Acknowledge kind="episodes" subject={episode} />}
        >
          <Card title="What happened">
            <Facts
              facts={{
                Agent: <AgentLink id={episode.agentId} name={episode.agentName} />,
                Labels: <LabelChips labels={episode.labels} none="None" />,
                'Last heartbeat': <Moment time={episode.lastSeen} />,
                Confirmed: <Moment time={episode.openedAt} />,
                Because: `It was silent for ${formatSpan(episode.silentSeconds)}, with a timeout of ${formatSpan(episode.timeoutSeconds)} and a grace of ${formatSpan(episode.graceSeconds)}.`,
                'Not watching':
                  episode.gapSeconds !== null &&
                  `${formatSpan(Math.abs(episode.gapSeconds))}, which did not count as silence.`,
                Ended: episode.endedAt && <Moment time={episode.endedAt} />,
              }}
            />
          </Card>
          {episode.incidentId && <ItsIncident id={episode.incidentId} />}
        </Page>
      )}
    </Loaded>
  );
}
