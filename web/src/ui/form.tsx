import type { ReactNode } from 'react';
import { useChange } from '../api/queries.js';
import { Button } from './button.js';
import { Notice } from './layout.js';

export interface FormProps<Result> {
  submit: (form: FormData) => Promise<Result>;
  submitText: string;
  danger?: boolean;
  onDone?: (result: Result, form: HTMLFormElement) => void;
  onCancel?: () => void;
  children?: ReactNode;
}

/** Leaves validation to the server. After a refusal it shows the message and keeps what was typed. */
export function Form<Result>({
  submit,
  submitText,
  danger,
  onDone,
  onCancel,
  children,
}: FormProps<Result>): ReactNode {
  const change = useChange(async (form: HTMLFormElement) => {
    const result = await submit(new FormData(form));
    onDone?.(result, form);
  });
  return (
    <form
      className="form"
      onSubmit={(event) => {
        event.preventDefault();
        if (!change.isPending) change.mutate(event.currentTarget);
      }}
    >
      {children}
      <div className="form-foot">
        {change.error && <Notice tone="bad">{change.error.message}</Notice>}
        {onCancel && <Button onClick={onCancel}>Cancel</Button>}
        <Button type="submit" variant={danger ? 'danger' : 'primary'} aria-disabled={change.isPending}>
          {submitText}
        </Button>
      </div>
    </form>
  );
}
