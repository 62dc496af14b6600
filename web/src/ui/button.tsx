import type { LucideIcon } from 'lucide-react';
import type { ComponentProps, ReactNode } from 'react';
import { useChange } from '../api/queries.js';
import { toast } from './toast.js';

export interface ButtonProps extends ComponentProps<'button'> {
  icon?: LucideIcon;
  variant?: 'primary' | 'plain' | 'quiet' | 'danger';
  /** The name of a button that shows only its icon. */
  label?: string;
}

export function Button({ icon: Icon, variant = 'plain', label, children, ...rest }: ButtonProps): ReactNode {
  return (
    <button
      type="button"
      className={`button ${variant} ${label ? 'square' : ''}`}
      aria-label={label}
      title={label}
      {...rest}
    >
      {Icon && <Icon />}
      {children}
    </button>
  );
}

/** Runs an action on a click, and shows its outcome in a toast. */
export function ActionButton({
  action,
  done,
  ...rest
}: ButtonProps & { action: () => Promise<unknown>; done: string }): ReactNode {
  const change = useChange(() =>
    action().then(
      () => toast(done),
      (error: Error) => toast(error.message, 'bad'),
    ),
  );
  return (
    <Button
      {...rest}
      aria-disabled={change.isPending}
      onClick={() => change.isPending || change.mutate(undefined)}
    />
  );
}
