import type { ReactNode } from 'react';
import { Brand } from '../../shell/brand.js';
import { Field } from '../../ui/fields.js';
import { useTitle } from '../../ui/layout.js';

/** A page outside any project. */
export function Frame({
  title,
  about,
  foot,
  children,
}: {
  title: string;
  about?: ReactNode;
  foot?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  useTitle(title);
  return (
    <main className="entry">
      <Brand />
      <div className="card">
        <div>
          <h1>{title}</h1>
          <p className="about">{about}</p>
        </div>
        {children}
      </div>
      <small>{foot}</small>
    </main>
  );
}

export function UsernameField(): ReactNode {
  return <Field label="Username" name="username" autoComplete="username" required autoFocus />;
}

export function NewPasswordField({ label }: { label: string }): ReactNode {
  return (
    <Field
      label={label}
      name="password"
      type="password"
      autoComplete="new-password"
      hint="At least 12 characters."
      required
    />
  );
}
