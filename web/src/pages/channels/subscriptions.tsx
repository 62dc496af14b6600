import { Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Channel, NewSubscription, Subscription } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { choiceOf, choicesOf, labelsOf, numberOf, requiredOf } from '../../support/form-values.js';
import { formatSeconds } from '../../support/format.js';
import { LabelChips } from '../../ui/badge.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Checkbox, LabelsField, NumberField, SelectField } from '../../ui/fields.js';
import { Card } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { EVENTS, eventName } from '../incidents/status.js';

const SEVERITIES: Record<Subscription['severity'], string> = {
  critical: 'Critical',
  error: 'Error',
  warning: 'Warning',
  info: 'Info',
};

function subscriptionOf(form: FormData): NewSubscription {
  const minutes = numberOf(form, 'remind');
  return {
    channelId: requiredOf(form, 'channel'),
    events: choicesOf(form, 'events', EVENTS),
    selector: labelsOf(form, 'selector'),
    severity: choiceOf(form, 'severity', SEVERITIES),
    remindSeconds: minutes && minutes * 60,
  };
}

export function Subscriptions({ channels }: { channels: Channel[] }): ReactNode {
  const { project, isAdmin } = useProject();
  const list = usePaged('/projects/{project}/subscriptions', { project });
  const names = Object.fromEntries(channels.map(({ id, name }) => [id, name]));
  return (
    <Card
      title="Subscriptions"
      about="Which channel is told of what."
      actions={
        isAdmin && (
          <FormDialog
            title="Add a subscription"
            button={{ icon: Plus, children: 'Add subscription' }}
            submitText="Add"
            submit={(form) =>
              send('POST', '/projects/{project}/subscriptions', { project, body: subscriptionOf(form) })
            }
          >
            <SelectField label="Channel" name="channel" options={names} />
            <fieldset className="choices">
              <legend>Events</legend>
              {Object.entries(EVENTS).map(([event, name]) => (
                <Checkbox
                  key={event}
                  label={name}
                  name="events"
                  value={event}
                  defaultChecked={event.startsWith('agent.')}
                />
              ))}
            </fieldset>
            <LabelsField
              label="Only agents with these labels"
              name="selector"
              hint="Leave it empty for all agents."
            />
            <div className="form-row">
              <SelectField label="Severity" name="severity" options={SEVERITIES} />
              <NumberField
                label="Remind every"
                name="remind"
                min={1}
                placeholder="No reminders"
                hint="In minutes, until acknowledged."
              />
            </div>
          </FormDialog>
        )
      }
    >
      <PagedTable
        list={list}
        keyOf={byId}
        empty="A channel receives nothing until it is subscribed."
        columns={{
          Channel: ({ channelId }) => <strong>{names[channelId] ?? channelId}</strong>,
          Events: ({ events }) => events.map(eventName).join(', '),
          Agents: ({ selector }) => <LabelChips labels={selector} none="All" />,
          Severity: ({ severity }) => SEVERITIES[severity],
          Reminders: ({ remindSeconds }) =>
            remindSeconds ? `Every ${formatSeconds(remindSeconds)}` : <span className="muted">None</span>,
        }}
        actions={
          isAdmin &&
          (({ id }) => (
            <RemoveButton
              what="this subscription"
              remove={() => send('DELETE', '/projects/{project}/subscriptions/{id}', { project, id })}
            >
              The channel is still told when the outages that it knows of end.
            </RemoveButton>
          ))
        }
      />
    </Card>
  );
}
