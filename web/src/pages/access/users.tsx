import { KeyRound, ShieldCheck } from 'lucide-react';
import type { ReactNode } from 'react';
import type { IssuedLink, User } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { Badge } from '../../ui/badge.js';
import { Copyable } from '../../ui/copyable.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Checkbox } from '../../ui/fields.js';
import { Card } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Ago, Moment } from '../../ui/time.js';

export function revealLink({ url, expiresAt }: IssuedLink): ReactNode {
  return (
    <Copyable text={url}>
      Pass this link on. It works once, until <Moment time={expiresAt} />.
    </Copyable>
  );
}

function Manage({ id, username, instanceAdmin }: User): ReactNode {
  return (
    <>
      <FormDialog
        title={`Access of ${username}`}
        button={{ icon: ShieldCheck, variant: 'quiet', label: `Change the access of ${username}` }}
        submitText="Save"
        submit={(form) => send('PATCH', '/users/{id}', { id, body: { instanceAdmin: form.has('admin') } })}
      >
        <Checkbox
          label="Instance admin"
          name="admin"
          defaultChecked={instanceAdmin}
          hint="An admin of every project, who also manages users."
        />
      </FormDialog>
      <FormDialog
        title={`Reset the password of ${username}`}
        button={{ icon: KeyRound, variant: 'quiet', label: `Reset the password of ${username}` }}
        submitText="Make link"
        submit={() => send('POST', '/users/{id}/password-reset', { id })}
        reveal={revealLink}
      >
        <p>Whoever opens the link chooses a new password for this user.</p>
      </FormDialog>
      <RemoveButton what={`the user ${username}`} remove={() => send('DELETE', '/users/{id}', { id })}>
        They are logged out and leave every project.
      </RemoveButton>
    </>
  );
}

export function Users(): ReactNode {
  return (
    <Card title="All users" about="Everyone with an account on this installation.">
      <PagedTable
        list={usePaged('/users', {})}
        keyOf={byId}
        empty="There are none."
        columns={{
          User: ({ username }) => <strong>{username}</strong>,
          Access: ({ instanceAdmin }) =>
            instanceAdmin ? (
              <Badge tone="info" icon={ShieldCheck}>
                Instance admin
              </Badge>
            ) : (
              'By project'
            ),
          Joined: ({ createdAt }) => <Ago time={createdAt} />,
        }}
        actions={(user) => <Manage {...user} />}
      />
    </Card>
  );
}
