import { Search } from 'lucide-react';
import { type ComponentProps, type ReactNode, useEffect, useEffectEvent, useId, useState } from 'react';
import type { Labels } from '../support/form-values.js';
import { labelPairs } from '../support/format.js';

interface Described {
  label: string;
  hint?: ReactNode;
}

function Labelled({
  label,
  hint,
  children,
}: Described & { children: (ids: { id: string; 'aria-describedby'?: string }) => ReactNode }): ReactNode {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {children({ id, 'aria-describedby': hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function Field({ label, hint, ...input }: Described & ComponentProps<'input'>): ReactNode {
  return (
    <Labelled label={label} hint={hint}>
      {(ids) => <input autoComplete="off" autoCapitalize="none" {...ids} {...input} />}
    </Labelled>
  );
}

export function NumberField(props: ComponentProps<typeof Field>): ReactNode {
  return <Field type="number" min={0} step="any" {...props} />;
}

export function SecondsField({
  label,
  seconds,
  ...rest
}: ComponentProps<typeof Field> & { seconds?: number | null }): ReactNode {
  return <NumberField label={`${label} in seconds`} defaultValue={seconds ?? undefined} {...rest} />;
}

/** Rarely needed fields. They are submitted even while collapsed, and expand if one fails validation. */
export function MoreOptions({ children }: { children: ReactNode }): ReactNode {
  return (
    <details
      className="more-options"
      onInvalidCapture={({ currentTarget }) => currentTarget.setAttribute('open', '')}
    >
      <summary>More options</summary>
      <div className="form">{children}</div>
    </details>
  );
}

export function LinesField({ label, hint, ...area }: Described & ComponentProps<'textarea'>): ReactNode {
  return (
    <Labelled label={label} hint={hint}>
      {(ids) => <textarea rows={2} spellCheck={false} autoCapitalize="none" {...ids} {...area} />}
    </Labelled>
  );
}

export function LabelsField({
  labels = {},
  hint = '',
  ...rest
}: {
  label: string;
  name: string;
  hint?: string;
  labels?: Labels;
  onChange?: ComponentProps<'textarea'>['onChange'];
}): ReactNode {
  return (
    <LinesField
      {...rest}
      hint={`One name=value on each line. ${hint}`}
      placeholder="zone=eu-1"
      defaultValue={labelPairs(labels).join('\n')}
    />
  );
}

export function SelectField({
  label,
  hint,
  options,
  ...select
}: Described & ComponentProps<'select'> & { options: Record<string, string> }): ReactNode {
  return (
    <Labelled label={label} hint={hint}>
      {(ids) => (
        <select {...ids} {...select}>
          {Object.entries(options).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

export function Checkbox({ label, hint, ...input }: Described & ComponentProps<'input'>): ReactNode {
  return (
    <label className="checkbox">
      <input type="checkbox" {...input} />
      <span>
        {label}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

const TYPING_PAUSE_MS = 150;

/** Reports its text once typing pauses, and follows `value` when something else changes it. */
export function SearchBox({
  label,
  value = '',
  onChange,
}: {
  label: string;
  value?: string;
  onChange: (text: string | undefined) => void;
}): ReactNode {
  const [typed, setTyped] = useState<string>();
  const report = useEffectEvent((text: string) => onChange(text.trim() || undefined));
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => report(typed), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <div className="search">
      <Search />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={200}
        value={typed ?? value}
        onChange={(event) => setTyped(event.target.value)}
        onBlur={() => {
          if (typed !== undefined && typed.trim() !== value) onChange(typed.trim() || undefined);
          setTyped(undefined);
        }}
      />
    </div>
  );
}

export function Segments<Value extends string>({
  label,
  options,
  value,
  onChange,
}: {
  label: string;
  options: [Value, string][];
  value: Value;
  onChange: (value: Value) => void;
}): ReactNode {
  return (
    <fieldset className="segments" aria-label={label}>
      {options.map(([option, text]) => (
        <button type="button" key={option} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}
