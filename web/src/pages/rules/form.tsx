import { Pencil, Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import type { NewRule, Rule } from '#api';
import { send } from '../../api/client.js';
import { useProject } from '../../api/session.js';
import { choiceOf, labelsOf, numberOf, requiredOf, textOf } from '../../support/form-values.js';
import { FormDialog } from '../../ui/dialog.js';
import { Checkbox, Field, LabelsField, NumberField, SelectField } from '../../ui/fields.js';
import { revealSecret } from '../channels/forms.js';

export const TRIGGERS: Record<Rule['trigger'], string> = {
  'worker.offline': 'An agent goes down',
  'worker.online': 'An agent comes back',
  'job.failed': 'A job fails',
};

function actionsOf(form: FormData, rule?: Rule): NewRule['actions'] {
  const firstNotify = rule?.actions.find(({ type }) => type === 'notify');
  // A rule may have actions that this form does not show, and saving must keep them.
  const actions: NewRule['actions'] =
    rule?.actions.filter((action) => action.type !== 'webhook').filter((action) => action !== firstNotify) ??
    [];
  const url = textOf(form, 'url');
  if (url || form.has('webhook')) actions.unshift({ type: 'webhook', url });
  if (form.has('notify')) actions.unshift({ type: 'notify', message: textOf(form, 'message') });
  if (actions.length === 0) throw new Error('A rule must notify or call a webhook.');
  return actions;
}

function ruleOf(form: FormData, rule?: Rule): NewRule {
  return {
    name: requiredOf(form, 'name'),
    trigger: choiceOf(form, 'trigger', TRIGGERS),
    conditions: { name: textOf(form, 'pattern'), labels: labelsOf(form, 'labels') },
    actions: actionsOf(form, rule),
    breaker: { maxFirings: numberOf(form, 'maxFirings'), windowSeconds: numberOf(form, 'window') },
  };
}

/** Adds a rule, or changes the one that it is given. */
export function RuleDialog({ rule }: { rule?: Rule }): ReactNode {
  const { project } = useProject();
  const notify = rule?.actions.find((action) => action.type === 'notify');
  const webhook = rule?.actions.find((action) => action.type === 'webhook');
  return (
    <FormDialog
      title={rule ? `Edit ${rule.name}` : 'Add a rule'}
      button={
        rule
          ? { icon: Pencil, variant: 'quiet', label: `Edit ${rule.name}` }
          : { icon: Plus, variant: 'primary', children: 'Add rule' }
      }
      submitText={rule ? 'Save' : 'Add'}
      submit={(form) =>
        rule
          ? send('PATCH', '/projects/{project}/rules/{id}', {
              project,
              id: rule.id,
              body: ruleOf(form, rule),
            })
          : send('POST', '/projects/{project}/rules', { project, body: ruleOf(form) })
      }
      reveal={revealSecret}
    >
      <div className="form-row">
        <Field label="Name" name="name" defaultValue={rule?.name} required />
        <SelectField label="When" name="trigger" options={TRIGGERS} defaultValue={rule?.trigger} />
      </div>
      <Field
        label="Only agents named"
        name="pattern"
        placeholder="*"
        defaultValue={rule?.conditions.name}
        hint="A * stands for any text."
      />
      <LabelsField label="Only agents with these labels" name="labels" labels={rule?.conditions.labels} />
      <Checkbox label="Notify" name="notify" defaultChecked={Boolean(notify)} />
      <Field
        label="Message to notify with"
        name="message"
        placeholder="Optional"
        defaultValue={notify?.message}
      />
      {webhook && <Checkbox label={`Keep calling ${webhook.target}`} name="webhook" defaultChecked />}
      <Field
        label="Webhook to call"
        name="url"
        type="url"
        placeholder={webhook ? 'Unchanged' : 'Optional'}
        hint="With a new URL, the rule starts as a dry run."
      />
      <div className="form-row">
        <NumberField
          label="Trip after this many firings"
          name="maxFirings"
          min={1}
          step={1}
          placeholder="Default"
          defaultValue={rule?.breaker.maxFirings}
        />
        <NumberField
          label="Within this many seconds"
          name="window"
          min={1}
          step={1}
          placeholder="Default"
          defaultValue={rule?.breaker.windowSeconds}
        />
      </div>
    </FormDialog>
  );
}
