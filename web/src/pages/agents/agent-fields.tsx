import { type ReactNode, useState } from 'react';
import type { Agent, AgentChanges, MonitoringFields } from '#api';
import { labelsOf, numberOf, textOf } from '../../support/form-values.js';
import { Checkbox, Field, LabelsField, MoreOptions, SecondsField, Segments } from '../../ui/fields.js';
import { ScheduleFields, scheduleOf } from '../../ui/schedule.js';
import { KeywordFields, keywordsOf } from './keyword-fields.js';

interface Editing {
  agent?: Agent;
}

export function AgentLabels({ agent }: Editing): ReactNode {
  return (
    <LabelsField
      label="Labels"
      name="labels"
      labels={agent?.labels}
      hint="They group the fleet and decide who is paged."
    />
  );
}

export function Thresholds({ agent }: Editing): ReactNode {
  return (
    <div className="form-row">
      <SecondsField
        label="Timeout"
        name="timeout"
        placeholder="Server's default"
        seconds={agent?.timeoutSeconds}
        hint="Silent this long, it is late."
      />
      <SecondsField
        label="Grace"
        name="grace"
        placeholder="Server's default"
        seconds={agent?.graceSeconds}
        hint="This much longer, it pages."
      />
    </div>
  );
}

export function Ephemeral({ agent }: Editing): ReactNode {
  return (
    <Checkbox
      label="Ephemeral"
      name="ephemeral"
      defaultChecked={agent?.ephemeral}
      hint="A goodbye removes the agent, and so does being down for long."
    />
  );
}

export function ExistingSecret({ name }: { name: 'token' | 'key' }): ReactNode {
  return (
    <Field
      label={`Existing ${name}`}
      name={name}
      placeholder="Make a new one"
      spellCheck={false}
      hint="One that a script already uses, so that it needs only a new host."
    />
  );
}

function Timing({ agent }: Editing): ReactNode {
  const [kind, setKind] = useState(agent?.schedule ? 'job' : 'beats');
  return (
    <>
      <Segments
        label="Kind"
        options={[
          ['beats', 'Heartbeats'],
          ['job', 'Scheduled job'],
        ]}
        value={kind}
        onChange={setKind}
      />
      {kind === 'beats' ? (
        <Thresholds agent={agent} />
      ) : (
        <>
          <ScheduleFields schedule={agent?.schedule} />
          <SecondsField
            label="Grace"
            name="grace"
            placeholder="One hour"
            seconds={agent?.graceSeconds}
            hint="With no success this long after a run is due, it pages."
          />
          <Checkbox
            label="Wait for its first run"
            name="waitForFirstRun"
            defaultChecked={agent?.waitForFirstRun}
            hint="Otherwise a job that has never run pages for the first run that it misses."
          />
        </>
      )}
    </>
  );
}

export function AgentFields({ agent }: Editing): ReactNode {
  return (
    <>
      <AgentLabels agent={agent} />
      <Timing agent={agent} />
      <MoreOptions>
        <div className="form-row">
          <SecondsField
            label="Shortest run"
            name="minRun"
            placeholder="None"
            seconds={agent?.minRunSeconds}
            hint="A run that ends sooner pages."
          />
          <SecondsField
            label="Longest run"
            name="maxRun"
            placeholder="The grace"
            seconds={agent?.maxRunSeconds}
            hint="A run that takes longer pages."
          />
        </div>
        <div className="form-row">
          <SecondsField
            label="Stable period"
            name="stable"
            placeholder="None"
            seconds={agent?.stableSeconds}
            hint="Up this long, it counts as back."
          />
          <SecondsField
            label="First contact"
            name="firstContact"
            placeholder="None"
            seconds={agent?.firstContactSeconds}
            hint="With no heartbeat by then, it pages."
          />
        </div>
        <Field
          label="Parent's ID"
          name="parent"
          placeholder="None"
          defaultValue={agent?.parent ?? undefined}
          hint="Held if both fall silent together."
        />
        <KeywordFields keywords={agent?.keywords} />
        <Ephemeral agent={agent} />
        <Checkbox
          label="POST only"
          name="postOnly"
          defaultChecked={agent?.postOnly}
          hint="Other pings are ignored, so a link preview is not a heartbeat."
        />
        {!agent && <ExistingSecret name="token" />}
      </MoreOptions>
    </>
  );
}

/** Null for an empty field, which clears the value; undefined for a hidden one, which keeps it. */
function secondsOf(form: FormData, name: string): number | null | undefined {
  return form.has(name) ? (numberOf(form, name) ?? null) : undefined;
}

export function monitoringFieldsOf(form: FormData): MonitoringFields {
  return {
    labels: labelsOf(form, 'labels'),
    timeoutSeconds: secondsOf(form, 'timeout'),
    graceSeconds: secondsOf(form, 'grace'),
    ephemeral: form.has('ephemeral'),
  };
}

export function agentFieldsOf(form: FormData): AgentChanges {
  return {
    name: textOf(form, 'name'),
    ...monitoringFieldsOf(form),
    schedule: scheduleOf(form) ?? null,
    ...(form.has('cron') && { timeoutSeconds: null }),
    keywords: keywordsOf(form),
    minRunSeconds: secondsOf(form, 'minRun'),
    maxRunSeconds: secondsOf(form, 'maxRun'),
    firstContactSeconds: secondsOf(form, 'firstContact'),
    waitForFirstRun: form.has('waitForFirstRun'),
    stableSeconds: secondsOf(form, 'stable'),
    parent: textOf(form, 'parent') ?? null,
    postOnly: form.has('postOnly'),
  };
}
