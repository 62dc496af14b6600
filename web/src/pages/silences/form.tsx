import { keepPreviousData } from '@tanstack/react-query';
import { BellOff } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { NewSilence } from '#api';
import { send } from '../../api/client.js';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { instantOf, type Labels, labelsOf, numberOf, parseLabels, rawOf } from '../../support/form-values.js';
import { formatCount, labelPairs, plural } from '../../support/format.js';
import type { ButtonProps } from '../../ui/button.js';
import { FormDialog } from '../../ui/dialog.js';
import { Checkbox, Field, LabelsField, NumberField, Segments } from '../../ui/fields.js';
import { Notice } from '../../ui/layout.js';
import { ScheduleFields, scheduleOf } from '../../ui/schedule.js';
import { toast } from '../../ui/toast.js';

function silenceOf(form: FormData): NewSilence {
  return {
    reason: rawOf(form, 'reason').trim(),
    selector: labelsOf(form, 'selector'),
    durationSeconds: (numberOf(form, 'minutes') ?? 0) * 60,
    startsAt: instantOf(form, 'starts'),
    endsAt: instantOf(form, 'ends'),
    schedule: scheduleOf(form),
  };
}

function Matches({ label }: { label: string[] }): ReactNode {
  const { project } = useProject();
  const { data, error } = useLive(
    '/projects/{project}/silences/preview',
    { project, query: { label } },
    { placeholderData: keepPreviousData },
  );
  if (error) return <Notice tone="warn">{error.message}</Notice>;
  if (!data) return <Notice tone="neutral">Counting…</Notice>;
  const { count, sample } = data;
  return (
    <Notice tone={count === 0 ? 'neutral' : 'info'}>
      <strong>Matches {plural(count, 'agent')} now</strong>
      <span className="sample">
        {sample.join(', ')}
        {count > sample.length && ` and ${formatCount(count - sample.length)} more`}
      </span>
    </Notice>
  );
}

function tryLabels(text: string): string[] | Error {
  try {
    return labelPairs(parseLabels(text));
  } catch (error) {
    if (error instanceof Error) return error;
    throw error;
  }
}

function Selector({ labels }: { labels: Labels }): ReactNode {
  const [pairs, setPairs] = useState<string[] | Error>(labelPairs(labels));
  return (
    <>
      <LabelsField
        label="Agents with these labels"
        name="selector"
        labels={labels}
        hint="Pools that have them are silenced too."
        onChange={(event) => setPairs(tryLabels(event.target.value))}
      />
      {pairs instanceof Error ? (
        <Notice tone="neutral">{pairs.message}</Notice>
      ) : (
        <>
          <Matches label={pairs} />
          {/* Without this confirmation, Silence on an agent with no labels would mute the whole project. */}
          {pairs.length === 0 && (
            <Checkbox label="Silence the whole project" hint="With no labels, nothing pages." required />
          )}
        </>
      )}
    </>
  );
}

function When(): ReactNode {
  const [kind, setKind] = useState<'once' | 'recurring'>('once');
  return (
    <>
      <Segments
        label="How often"
        options={[
          ['once', 'Once'],
          ['recurring', 'Recurring'],
        ]}
        value={kind}
        onChange={setKind}
      />
      {kind === 'recurring' && <ScheduleFields />}
      <div className="form-row">
        <NumberField label="Duration in minutes" name="minutes" min={1} defaultValue={60} required />
        {kind === 'once' ? (
          <Field
            key="starts"
            label="Starts"
            name="starts"
            type="datetime-local"
            hint="Your local time. Empty is now."
          />
        ) : (
          <Field
            key="ends"
            label="Repeats until"
            name="ends"
            type="datetime-local"
            hint="Your local time. Empty is forever."
          />
        )}
      </div>
    </>
  );
}

export function AddSilence({
  labels = {},
  button = { icon: BellOff, children: 'Silence' },
}: {
  labels?: Labels;
  button?: ButtonProps;
}): ReactNode {
  const { project, isOperator } = useProject();
  if (!isOperator) return null;
  return (
    <FormDialog
      title="Add a silence"
      button={button}
      submitText="Add"
      submit={(form) => send('POST', '/projects/{project}/silences', { project, body: silenceOf(form) })}
      onDone={() => toast('The silence is added.')}
    >
      <Field label="Reason" name="reason" placeholder="Kernel upgrade" required />
      <Selector labels={labels} />
      <When />
    </FormDialog>
  );
}
