import { Trash2, X } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';
import { Button, type ButtonProps } from './button.js';
import { Form, type FormProps } from './form.js';

interface DialogProps {
  title: string;
  button: ButtonProps;
  kind?: 'drawer';
  children: (close: () => void) => ReactNode;
}

/** A button and the dialog that it opens. The browser's own element traps and returns the focus. */
export function Dialog({ title, button, kind, children }: DialogProps): ReactNode {
  const [open, setOpen] = useState(false);
  const [element, setElement] = useState<HTMLDialogElement | null>(null);
  const close = (): void => element?.close();
  useEffect(() => {
    element?.showModal();
    element?.querySelector<HTMLElement>('input, select, textarea')?.focus();
  }, [element]);
  return (
    <>
      <Button {...button} aria-haspopup="dialog" onClick={() => setOpen(true)} />
      {open && (
        <dialog ref={setElement} className={kind} aria-label={title} onClose={() => setOpen(false)}>
          <div className="dialog-head">
            <h2>{title}</h2>
            <Button variant="quiet" icon={X} label="Close" onClick={close} />
          </div>
          {children(close)}
        </dialog>
      )}
    </>
  );
}

interface FormDialogProps<Result> extends Omit<FormProps<Result>, 'onCancel'> {
  title: string;
  button: ButtonProps;
  /** Shown in place of the form afterwards, such as a secret that is given only once. */
  reveal?: (result: Result) => ReactNode;
}

function Steps<Result>({
  reveal,
  close,
  onDone,
  ...form
}: Omit<FormDialogProps<Result>, 'title' | 'button'> & { close: () => void }): ReactNode {
  const [revealed, setRevealed] = useState<ReactNode>();
  if (revealed)
    return (
      <div className="form">
        {revealed}
        <div className="form-foot">
          <Button variant="primary" autoFocus onClick={close}>
            Done
          </Button>
        </div>
      </div>
    );
  return (
    <Form
      {...form}
      onCancel={close}
      onDone={(result, element) => {
        const next = reveal?.(result);
        if (next) setRevealed(next);
        else close();
        onDone?.(result, element);
      }}
    />
  );
}

export function FormDialog<Result>({ title, button, ...steps }: FormDialogProps<Result>): ReactNode {
  return (
    <Dialog title={title} button={button}>
      {(close) => <Steps {...steps} close={close} />}
    </Dialog>
  );
}

/** Asks for confirmation before it removes something. The children explain the consequences. */
export function RemoveButton({
  verb = 'Remove',
  what,
  remove,
  onDone,
  children,
}: {
  verb?: string;
  what: string;
  remove: () => Promise<unknown>;
  onDone?: () => void;
  children: ReactNode;
}): ReactNode {
  return (
    <FormDialog
      title={`${verb} ${what}?`}
      button={{ icon: Trash2, variant: 'quiet', label: `${verb} ${what}` }}
      submit={remove}
      submitText={verb}
      onDone={onDone}
      danger
    >
      <p>{children}</p>
    </FormDialog>
  );
}
