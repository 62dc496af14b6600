import { useQuery } from '@tanstack/react-query';
import { useLocation } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import type { LinkDetails } from '#api';
import { send, serverUrl } from '../../api/client.js';
import { sessionQuery } from '../../api/session.js';
import { rawOf, textOf } from '../../support/form-values.js';
import { Button } from '../../ui/button.js';
import { Form } from '../../ui/form.js';
import { Frame, NewPasswordField, UsernameField } from './frame.js';
import { HomeLink } from './home.js';
import { Login } from './login.js';

interface Opened {
  token: string;
  link: LinkDetails;
}

/** Uses the link, then replaces the address, which takes its token out of the browser's history. */
async function redeem({ token, link }: Opened, form = new FormData()): Promise<null> {
  await send('POST', '/links/redeem', {
    body: {
      token,
      username: textOf(form, 'username'),
      password: rawOf(form, 'password') || undefined,
    },
  });
  location.replace(serverUrl(link.project ? `p/${link.project}` : '.'));
  return null;
}

function NewAccount(opened: Opened): ReactNode {
  return (
    <Form submitText="Create account" submit={(form) => redeem(opened, form)}>
      <UsernameField />
      <NewPasswordField label="Password" />
    </Form>
  );
}

function Invitation(opened: Opened): ReactNode {
  const { project, role } = opened.link;
  const { data: session, isPending } = useQuery(sessionQuery);
  const [hasAccount, setHasAccount] = useState(false);
  if (isPending) return null;
  if (hasAccount && !session) return <Login about="Then you can accept the invitation." />;
  return (
    <Frame title={`Join ${project}`} about={`You are invited with the role ${role}.`}>
      {session?.user ? (
        <Form submitText={`Join as ${session.user.username}`} submit={() => redeem(opened)} />
      ) : (
        <>
          <NewAccount {...opened} />
          <Button variant="quiet" onClick={() => setHasAccount(true)}>
            I already have an account
          </Button>
        </>
      )}
    </Frame>
  );
}

async function open(token: string): Promise<LinkDetails | null> {
  const link = await send('POST', '/links/inspect', { body: { token } });
  return link.kind === 'login' ? redeem({ token, link }) : link;
}

export function JoinPage(): ReactNode {
  const token = useLocation().hash;
  // Never refetched, since the server refuses to inspect a link that has just been used.
  const { data: link, error } = useQuery({
    queryKey: ['link', token],
    queryFn: () => open(token),
    staleTime: 'static',
  });
  if (error)
    return (
      <Frame title="This link does not work" about={error.message}>
        <HomeLink />
      </Frame>
    );
  if (!link) return null;
  if (link.kind === 'invitation') return <Invitation token={token} link={link} />;
  if (link.kind === 'setup')
    return (
      <Frame title="Set up Stillhere" about="Create the first admin. You can invite others later.">
        <NewAccount token={token} link={link} />
      </Frame>
    );
  return (
    <Frame title="Choose a new password" about={`For ${link.username}.`}>
      <Form submitText="Save and log in" submit={(form) => redeem({ token, link }, form)}>
        <NewPasswordField label="New password" />
      </Form>
    </Frame>
  );
}
