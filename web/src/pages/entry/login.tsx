import { useQuery } from '@tanstack/react-query';
import { Outlet } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { send, serverUrl } from '../../api/client.js';
import { SessionContext, sessionQuery } from '../../api/session.js';
import { rawOf } from '../../support/form-values.js';
import { Field } from '../../ui/fields.js';
import { Form } from '../../ui/form.js';
import { toast } from '../../ui/toast.js';
import { Frame, UsernameField } from './frame.js';

/** Loads the page anew, so that nothing of the session stays in memory. */
export function logOut(): void {
  send('DELETE', '/session', {}).then(
    () => location.assign(serverUrl('login')),
    (error: Error) => toast(error.message, 'bad'),
  );
}

export function Login({ about = 'Welcome back.' }: { about?: string }): ReactNode {
  return (
    <Frame title="Log in" about={about} foot="Lost your password? An admin can make you a reset link.">
      <Form
        submitText="Log in"
        submit={(form) =>
          send('POST', '/session', {
            body: { username: rawOf(form, 'username'), password: rawOf(form, 'password') },
          })
        }
      >
        <UsernameField />
        <Field label="Password" name="password" type="password" autoComplete="current-password" required />
      </Form>
    </Frame>
  );
}

/** Asks for a login at the page's own address, so a link from an alert still leads where it pointed. */
export function SignedIn(): ReactNode {
  const { data: session, errorUpdateCount } = useQuery(sessionQuery);
  if (session === null) return <Login />;
  if (session)
    return (
      <SessionContext value={session}>
        <Outlet />
      </SessionContext>
    );
  return errorUpdateCount > 0 && <Frame title="The server does not answer" about="This page keeps trying." />;
}
