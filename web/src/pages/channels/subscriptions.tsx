import { Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import type { Channel, Severity, Subscription } from '../../api/types.js';
import { labelsOf, numberOf, textOf } from '../../support/form-values.js';
import { formatSpan } from '../../support/format.js';
import { LabelChips } from '../../ui/badge.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Checkbox, LabelsField, NumberField, SelectField } from '../../ui/fields.js';
import { Card } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { EVENTS, eventName } from '../incidents/status.js';

const SEVERITIES: Record<Severity, string> = {
  critical: 'Critical',
  error: 'Error',
  warning: 'Warning',
  info: 'Info',
};

function subscriptionOf(form: FormData): object {
  const minutes = numberOf(form, 'remind');
  return {
    channelId: textOf(form, 'channel'),
    events: form.getAll('events'),
    selector: labelsOf(form, 'selector'),
    severity: textOf(form, 'severity'),
    remindSeconds: minutes && minutes * 60,
  };
}

export function Subscriptions({ channels }: { channels: Channel[] }): ReactNode {
  const { path: projectPath, isAdmin } = useProject();
  const path = `${projectPath}/subscriptions`;
  const list = usePaged<Subscription>(path);
  const names = Object.fromEntries(channels.map(({ id, name }) => [id, name]));
  return (
    <Card
      title="Subscriptions"
      about="Which channel hears of what."
      actions={
        isAdmin && (
          <FormDialog
            title="Add a subscription"
            button={{ icon: Plus, children: 'Add subscription' }}
            submitText="Add"
            submit={(form) => send('POST', path, subscriptionOf(form))}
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
        empty="A channel hears nothing until it is subscribed."
        columns={{
          Channel: ({ channelId }) => <strong>{names[channelId] ?? channelId}</strong>,
          Events: ({ events }) => events.map(eventName).join(', '),
          Agents: ({ selector }) => <LabelChips labels={selector} none="All" />,
          Severity: ({ severity }) => SEVERITIES[severity],
          Reminders: ({ remindSeconds }) =>
            remindSeconds ? `Every ${formatSpan(remindSeconds)}` : <span className="muted">None</span>,
        }}
        actions={
          isAdmin &&
          (({ id }) => (
            <RemoveButton what="this subscription" path={`${path}/${id}`}>
              The channel still hears the end of outages that it has been told of.
            </RemoveButton>
          ))
        }
      />
    </Card>
  );
}
