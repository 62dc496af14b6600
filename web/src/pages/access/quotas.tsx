import { Gauge } from 'lucide-react';
import type { ReactNode } from 'react';
import type { EnrolmentKey } from '#api';
import { BYTE_UNITS, formatQuotas } from '../../../../src/support/format.js';
import { send } from '../../api/client.js';
import { useProject } from '../../api/session.js';
import { numberOf } from '../../support/form-values.js';
import { FormDialog } from '../../ui/dialog.js';
import { NumberField } from '../../ui/fields.js';

function bytesOf(form: FormData, name: string): number | undefined {
  const megabytes = numberOf(form, name);
  return megabytes && Math.round(megabytes * BYTE_UNITS.MB);
}

export function ChangeQuotas({ of: key }: { of: EnrolmentKey }): ReactNode {
  const { project } = useProject();
  const used = formatQuotas(key);
  return (
    <FormDialog
      title={`Quotas of ${key.name}`}
      button={{ icon: Gauge, variant: 'quiet', label: `Change the quotas of ${key.name}` }}
      submitText="Save"
      submit={(form) =>
        send('PATCH', '/projects/{project}/enrolment-keys/{id}', {
          project,
          id: key.id,
          body: {
            maxAgents: numberOf(form, 'maxAgents'),
            maxBytes: bytesOf(form, 'maxBytes'),
          },
        })
      }
    >
      <NumberField
        label="Agents"
        name="maxAgents"
        step={1}
        required
        defaultValue={key.maxAgents}
        hint={`${used.agents} used. Beyond it new agents are refused; enrolled ones are not affected.`}
      />
      <NumberField
        label="Ids, names and labels in MB"
        name="maxBytes"
        required
        defaultValue={key.maxBytes / BYTE_UNITS.MB}
        hint={`${used.bytes} used. Beyond it new agents are refused too.`}
      />
    </FormDialog>
  );
}
