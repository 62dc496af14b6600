import { Link, useParams } from '@tanstack/react-router';
import { BellOff } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Episode } from '#api';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatSeconds } from '../../support/format.js';
import { LabelChips } from '../../ui/badge.js';
import { Card, Facts, Loaded, Notice, Page } from '../../ui/layout.js';
import { Moment } from '../../ui/time.js';
import { AddSilence } from '../silences/form.js';
import { IncidentDetail } from './detail.js';
import { EpisodeBadge, HOLDERS, REASONS, SubjectLink } from './episode.js';
import { Acknowledge, IncidentActions, IncidentBadge, IncidentGist } from './status.js';

export function IncidentPage(): ReactNode {
  const { project, id } = useParams({ from: '/in/p/$project/incidents/$id' });
  return (
    <Loaded query={useLive('/projects/{project}/incidents/{id}', { project, id })}>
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
          actions={<IncidentActions incident={incident} />}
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
    <Loaded query={useLive('/projects/{project}/incidents/{id}', { project, id })}>
      {(incident) => (
        <>
          <h2>
            Incident:{' '}
            <Link className="link" to="/p/$project/incidents/$id" params={{ project, id }}>
              {incident.title}
            </Link>{' '}
            <IncidentBadge incident={incident} />
          </h2>
          <IncidentDetail {...incident} />
        </>
      )}
    </Loaded>
  );
}

function because({ reason, detail, silentSeconds, timeoutSeconds, graceSeconds }: Episode): string {
  if (reason !== 'silence') return `${REASONS[reason].title}. ${detail ?? ''}`;
  return `It was silent for ${formatSeconds(silentSeconds)}, with a timeout of ${formatSeconds(timeoutSeconds)} and a grace of ${formatSeconds(graceSeconds)}.`;
}

export function EpisodePage(): ReactNode {
  const { project, id } = useParams({ from: '/in/p/$project/episodes/$id' });
  const query = useLive('/projects/{project}/episodes/{id}', { project, id });
  return (
    <Loaded query={query}>
      {(episode) => (
        <Page
          title={`Outage of ${episode.agentName}`}
          about={<EpisodeBadge episode={episode} />}
          actions={
            <>
              <Acknowledge kind="episodes" subject={episode} />
              {!episode.endedAt && <AddSilence labels={episode.labels} />}
            </>
          }
        >
          {episode.heldBy && (
            <Notice tone="info" icon={BellOff}>
              <strong>This outage did not page by itself.</strong> It {episode.endedAt ? 'was' : 'is'} held by{' '}
              {HOLDERS[episode.heldBy]}.{!episode.endedAt && ' It pages if it outlasts the hold.'}
            </Notice>
          )}
          <Card title="What happened">
            <Facts
              facts={{
                [episode.reason === 'pool_below_minimum' ? 'Pool' : 'Agent']: (
                  <SubjectLink episodeId={id} {...episode} />
                ),
                Labels: <LabelChips labels={episode.labels} none="None" />,
                [REASONS[episode.reason].since]: <Moment time={episode.since} />,
                Confirmed: <Moment time={episode.openedAt} />,
                Because: because(episode),
                'Not watching':
                  episode.gapSeconds !== null &&
                  `${formatSeconds(Math.abs(episode.gapSeconds))}, which did not count as silence.`,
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
