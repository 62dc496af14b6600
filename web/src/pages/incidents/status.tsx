import { Check, UserCheck } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Episode, Incident, IncidentMessage, Subscription } from '#api';
import { send } from '../../api/client.js';
import { useProject } from '../../api/session.js';
import { formatActor, formatCount, formatSeconds } from '../../support/format.js';
import { Badge } from '../../ui/badge.js';
import { ActionButton } from '../../ui/button.js';
import { Elapsed } from '../../ui/time.js';
import { AddSilence } from '../silences/form.js';

export const EVENTS = {
  'agent.offline': 'Outage',
  'agent.online': 'Recovery',
  'server.gap': 'Gap in watching',
  'rule.tripped': 'Tripped rule',
} satisfies Record<Subscription['events'][number], string>;

const EVENT_NAMES: Record<string, string> = {
  ...EVENTS,
  'channel.broken': 'Failing channel',
  'channel.fixed': 'Channel fixed',
  'channel.closed': 'Closed at the old address',
  'server.blind': 'Cannot watch',
  'server.watching': 'Watching again',
  'rule.resumed': 'Rule resumed',
  'enrolment_key.full': 'Full key',
  'enrolment_key.freed': 'Key freed',
};

export function eventName(event: string): string {
  return EVENT_NAMES[event] ?? event;
}

export function IncidentBadge({ incident }: { incident: Incident }): ReactNode {
  return incident.endedAt ? <Badge tone="good">Ended</Badge> : <Badge tone="bad">Open</Badge>;
}

export function IncidentGist({
  incident: { silentSince, endedAt, openCount, episodeCount },
}: {
  incident: Incident;
}): ReactNode {
  if (endedAt) {
    const seconds = Math.round((Date.parse(endedAt) - Date.parse(silentSince)) / 1000);
    return (
      <span>
        Lasted {formatSeconds(seconds)} · ended <Elapsed since={endedAt} units={1} /> ago
      </span>
    );
  }
  return (
    <span>
      Down for <Elapsed since={silentSince} />
      {openCount < episodeCount && ` · ${formatCount(openCount)} of ${formatCount(episodeCount)} still down`}
    </span>
  );
}

export function DeliveryBadge({
  status,
  attempts,
}: {
  status: IncidentMessage['status'];
  attempts: number;
}): ReactNode {
  return status === 'delivered' ? (
    <Badge tone="good">Delivered</Badge>
  ) : (
    <Badge tone="warn">{attempts > 0 ? 'Retrying' : 'Queued'}</Badge>
  );
}

/** The Acknowledge button, or the name of whoever acknowledged. */
export function Acknowledge({
  kind,
  subject,
}: {
  kind: 'incidents' | 'episodes';
  subject: Incident | Episode;
}): ReactNode {
  const { project, isOperator } = useProject();
  if (subject.acknowledgedBy)
    return (
      <Badge tone="info" icon={UserCheck}>
        Acknowledged by {formatActor(subject.acknowledgedBy)}
      </Badge>
    );
  if (subject.endedAt || ('heldBy' in subject && subject.heldBy) || !isOperator) return null;
  return (
    <ActionButton
      icon={Check}
      action={() => send('POST', `/projects/{project}/${kind}/{id}/acknowledge`, { project, id: subject.id })}
      done="Acknowledged. Reminders stop for what is down now."
    >
      Acknowledge
    </ActionButton>
  );
}

export function IncidentActions({ incident }: { incident: Incident }): ReactNode {
  return (
    <>
      <Acknowledge kind="incidents" subject={incident} />
      {!incident.endedAt && <AddSilence labels={incident.labels} />}
    </>
  );
}
