import { Pencil, Plus } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { Channel, NewChannel } from '#api';
import { unchecked } from '../../../../src/support/unchecked.js';
import { send } from '../../api/client.js';
import { useProject } from '../../api/session.js';
import { textOf } from '../../support/form-values.js';
import { Copyable } from '../../ui/copyable.js';
import { FormDialog } from '../../ui/dialog.js';
import { Checkbox, Field, SelectField } from '../../ui/fields.js';
import { Loaded } from '../../ui/layout.js';
import { toast } from '../../ui/toast.js';
import { SettingFields, settingsOf, typeName, useChannelTypes } from './settings.js';

export function revealSecret({ secret }: { secret?: string }): ReactNode {
  return (
    secret && (
      <Copyable text={secret}>
        The receiver checks signatures with this secret. It is shown only once.
      </Copyable>
    )
  );
}

function NewChannelFields(): ReactNode {
  const [type, setType] = useState('slack');
  return (
    <Loaded query={useChannelTypes()}>
      {(types) => (
        <>
          <div className="form-row">
            <Field label="Name" name="name" placeholder="on-call" required autoFocus />
            <SelectField
              label="Type"
              name="type"
              options={Object.fromEntries(
                Object.keys(types)
                  .toSorted()
                  .map((each) => [each, typeName(each)]),
              )}
              value={type}
              onChange={(event) => setType(event.target.value)}
            />
          </div>
          <SettingFields key={type} schema={types[type]} />
          <Checkbox label="Subscribe it to every outage and recovery" name="subscribe" defaultChecked />
        </>
      )}
    </Loaded>
  );
}

export function AddChannel(): ReactNode {
  const { project } = useProject();
  async function add(form: FormData): Promise<{ secret?: string }> {
    const body = { name: textOf(form, 'name'), type: textOf(form, 'type'), config: settingsOf(form) ?? {} };
    const channel = await send('POST', '/projects/{project}/channels', {
      project,
      body: unchecked<NewChannel>(body),
    });
    // The channel exists by now, so its secret is shown even if this fails.
    if (form.has('subscribe'))
      await send('POST', '/projects/{project}/subscriptions', {
        project,
        body: { channelId: channel.id },
      }).catch((error: Error) => toast(`The channel was added, but not subscribed. ${error.message}`, 'bad'));
    return channel;
  }
  return (
    <FormDialog
      title="Add a channel"
      button={{ icon: Plus, variant: 'primary', children: 'Add channel' }}
      submitText="Add"
      submit={add}
      reveal={revealSecret}
    >
      <NewChannelFields />
    </FormDialog>
  );
}

function ChangedFields({ type }: { type: string }): ReactNode {
  return (
    <Loaded query={useChannelTypes()}>{(types) => <SettingFields schema={types[type]} changing />}</Loaded>
  );
}

export function EditChannel({ channel: { id, name, type } }: { channel: Channel }): ReactNode {
  const { project } = useProject();
  return (
    <FormDialog
      title={`Edit ${name}`}
      button={{ icon: Pencil, variant: 'quiet', label: `Edit ${name}` }}
      submitText="Save"
      submit={(form) =>
        send('PATCH', '/projects/{project}/channels/{id}', {
          project,
          id,
          body: { name: textOf(form, 'name'), config: settingsOf(form) },
        })
      }
    >
      <Field label="Name" name="name" defaultValue={name} required />
      <ChangedFields type={type} />
    </FormDialog>
  );
}
