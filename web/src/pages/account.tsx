import type { ReactNode } from 'react';
import { send } from '../api/client.js';
import { useSession } from '../api/session.js';
import { rawOf } from '../support/form-values.js';
import { Field } from '../ui/fields.js';
import { Form } from '../ui/form.js';
import { toast } from '../ui/toast.js';
import { Frame, NewPasswordField } from './entry/frame.js';
import { HomeLink } from './entry/home.js';

export function AccountPage(): ReactNode {
  const { user, actor } = useSession();
  return (
    <Frame
      title="Account"
      about={`You are ${user?.username ?? actor}. A new password ends your other sessions.`}
    >
      <Form
        submitText="Change password"
        submit={(form) =>
          send('PUT', '/session/password', {
            body: { currentPassword: rawOf(form, 'current'), password: rawOf(form, 'password') },
          })
        }
        onDone={(_session, form) => {
          form.reset();
          toast('Password changed.');
        }}
      >
        <Field
          label="Current password"
          name="current"
          type="password"
          autoComplete="current-password"
          required
        />
        <NewPasswordField label="New password" />
      </Form>
      <HomeLink />
    </Frame>
  );
}
