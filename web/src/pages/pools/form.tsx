import { Pencil, Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import type { NewPool, Pool } from '#api';
import { send } from '../../api/client.js';
import { useProject } from '../../api/session.js';
import { labelsOf, numberOf, rawOf } from '../../support/form-values.js';
import { toPercent } from '../../support/format.js';
import { FormDialog } from '../../ui/dialog.js';
import { Checkbox, Field, LabelsField, MoreOptions, NumberField, SecondsField } from '../../ui/fields.js';

function poolOf(form: FormData): NewPool {
  const percent = numberOf(form, 'percent');
  const minCount = numberOf(form, 'count') ?? null;
  if (percent === undefined && minCount === null) throw new Error('Give a minimum count, a share or both.');
  return {
    name: rawOf(form, 'name').trim(),
    selector: labelsOf(form, 'selector'),
    minCount,
    minShare: percent === undefined ? null : Number((percent / 100).toPrecision(12)),
    expected: numberOf(form, 'expected') ?? null,
    stableSeconds: numberOf(form, 'stable') ?? null,
    graceSeconds: numberOf(form, 'grace') ?? null,
    labels: labelsOf(form, 'labels'),
    pageMembers: form.has('pageMembers'),
  };
}

function PoolFields({ pool }: { pool?: Pool }): ReactNode {
  return (
    <>
      <Field label="Name" name="name" placeholder="workers" defaultValue={pool?.name} required />
      <LabelsField
        label="Members have these labels"
        name="selector"
        labels={pool?.selector}
        hint="With none, every agent is a member."
      />
      <div className="form-row">
        <NumberField
          label="Minimum count"
          name="count"
          min={1}
          step={1}
          defaultValue={pool?.minCount ?? undefined}
        />
        <NumberField
          label="Minimum share in %"
          name="percent"
          max={100}
          defaultValue={pool?.minShare ? toPercent(pool.minShare) : undefined}
        />
      </div>
      <NumberField
        label="Expected size"
        name="expected"
        step={1}
        placeholder="Learnt from its members"
        defaultValue={pool?.expected ?? undefined}
        hint="The minimum share is a share of this."
      />
      <Checkbox
        label="Members page too"
        name="pageMembers"
        defaultChecked={pool?.pageMembers}
        hint="Otherwise a silent member is held, and only the pool pages."
      />
      <MoreOptions>
        <div className="form-row">
          <SecondsField
            label="Grace"
            name="grace"
            placeholder="Server's default"
            seconds={pool?.graceSeconds}
            hint="Below its minimum this long, it pages."
          />
          <SecondsField
            label="Stable period"
            name="stable"
            placeholder="The grace"
            seconds={pool?.stableSeconds}
            hint="Healthy this long, it counts as back."
          />
        </div>
        <LabelsField
          label="The pool's own labels"
          name="labels"
          labels={pool?.labels}
          hint="Subscriptions and silences see these and the members' labels above."
        />
      </MoreOptions>
    </>
  );
}

export function AddPool(): ReactNode {
  const { project } = useProject();
  return (
    <FormDialog
      title="Add a pool"
      button={{ icon: Plus, variant: 'primary', children: 'Add pool' }}
      submitText="Add"
      submit={(form) => send('POST', '/projects/{project}/pools', { project, body: poolOf(form) })}
    >
      <PoolFields />
    </FormDialog>
  );
}

export function EditPool({ pool }: { pool: Pool }): ReactNode {
  const { project } = useProject();
  return (
    <FormDialog
      title="Edit the pool"
      button={{ icon: Pencil, variant: 'quiet', label: `Edit ${pool.name}` }}
      submitText="Save"
      submit={(form) =>
        send('PATCH', '/projects/{project}/pools/{id}', { project, id: pool.id, body: poolOf(form) })
      }
    >
      <PoolFields pool={pool} />
    </FormDialog>
  );
}
