import { type ReactNode, useId } from 'react';
import type { Agent, Schedule } from '#api';
import { rawOf } from '../support/form-values.js';
import { Field } from './fields.js';

export function ScheduleFields({ schedule }: { schedule?: Schedule | null }): ReactNode {
  const zones = useId();
  return (
    <div className="form-row">
      <Field
        label="Schedule"
        name="cron"
        placeholder="30 2 * * *"
        defaultValue={schedule?.cron}
        hint="Cron, or as in Mon..Fri 02:30."
        required
      />
      <Field
        label="Time zone"
        name="timeZone"
        list={zones}
        defaultValue={schedule?.timeZone ?? Intl.DateTimeFormat().resolvedOptions().timeZone}
        hint="The one that the schedule runs in."
        required
      />
      <datalist id={zones}>
        {[...new Set(['UTC', ...Intl.supportedValuesOf('timeZone')])].map((zone) => (
          <option key={zone}>{zone}</option>
        ))}
      </datalist>
    </div>
  );
}

/** Undefined if the form does not show these fields. */
export function scheduleOf(form: FormData): Schedule | undefined {
  if (!form.has('cron')) return undefined;
  return { cron: rawOf(form, 'cron'), timeZone: rawOf(form, 'timeZone').trim() };
}

export function ScheduleText({
  schedule,
  scheduleInWords,
}: Pick<Agent, 'schedule' | 'scheduleInWords'>): ReactNode {
  return (
    <span>
      {scheduleInWords && `${scheduleInWords} · `}
      <code>{schedule?.cron}</code> <span className="muted">{schedule?.timeZone}</span>
    </span>
  );
}
