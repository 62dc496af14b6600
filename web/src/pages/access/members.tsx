import { Pencil, UserPlus, UsersIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject, useSession } from '../../api/session.js';
import type { IssuedLink, Member, OneTimeLink } from '../../api/types.js';
import { textOf } from '../../support/form-values.js';
import { formatActor } from '../../support/format.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Card, Empty, Page } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Moment } from '../../ui/time.js';
import { ROLES, RoleField } from './roles.js';
import { revealLink, Users } from './users.js';

function Invitations(): ReactNode {
  const path = `${useProject().path}/invitations`;
  return (
    <Card title="Open invitations">
      <PagedTable
        list={usePaged<OneTimeLink>(path)}
        keyOf={byId}
        empty="There are none."
        columns={{
          Role: ({ role }) => <strong>{role && ROLES[role]}</strong>,
          'Invited by': ({ createdBy }) => formatActor(createdBy),
          Expires: ({ expiresAt }) => <Moment time={expiresAt} />,
        }}
        actions={({ id }) => (
          <RemoveButton verb="Withdraw" what="this invitation" path={`${path}/${id}`}>
            Its link stops working.
          </RemoveButton>
        )}
      />
    </Card>
  );
}

function Manage({ id, username, role }: Member): ReactNode {
  const path = `${useProject().path}/members/${id}`;
  const title = `Change the role of ${username}`;
  return (
    <>
      <FormDialog
        title={title}
        button={{ icon: Pencil, variant: 'quiet', label: title }}
        submitText="Save"
        submit={(form) => send('PUT', path, { role: textOf(form, 'role') })}
      >
        <RoleField initial={role} />
      </FormDialog>
      <RemoveButton what={username} path={path}>
        They keep their account, but lose this project.
      </RemoveButton>
    </>
  );
}

export function MembersPage(): ReactNode {
  const { path, isAdmin } = useProject();
  const { instanceAdmin } = useSession();
  return (
    <Page
      title="Members"
      about="Who can see this project, besides instance admins."
      actions={
        isAdmin && (
          <FormDialog
            title="Invite someone"
            button={{ icon: UserPlus, variant: 'primary', children: 'Invite' }}
            submitText="Make link"
            submit={(form) => send<IssuedLink>('POST', `${path}/invitations`, { role: textOf(form, 'role') })}
            reveal={revealLink}
          >
            <RoleField initial="operator" />
          </FormDialog>
        )
      }
    >
      <div className="card">
        <PagedTable
          list={usePaged<Member>(`${path}/members`)}
          keyOf={byId}
          empty={
            <Empty icon={UsersIcon} title="No members yet">
              Invite the people who are on call, with a link.
            </Empty>
          }
          columns={{ Member: ({ username }) => <strong>{username}</strong>, Role: ({ role }) => ROLES[role] }}
          actions={isAdmin && ((member) => <Manage {...member} />)}
        />
      </div>
      {isAdmin && <Invitations />}
      {instanceAdmin && <Users />}
    </Page>
  );
}
