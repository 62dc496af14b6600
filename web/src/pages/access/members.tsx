import { Pencil, UserPlus, UsersIcon } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Member } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject, useSession } from '../../api/session.js';
import { choiceOf } from '../../support/form-values.js';
import { formatActor } from '../../support/format.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Card, Empty, Page } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Moment } from '../../ui/time.js';
import { ROLES, RoleField } from './roles.js';
import { revealLink, Users } from './users.js';

function Invitations(): ReactNode {
  const { project } = useProject();
  return (
    <Card title="Open invitations">
      <PagedTable
        list={usePaged('/projects/{project}/invitations', { project })}
        keyOf={byId}
        empty="There are none."
        columns={{
          Role: ({ role }) => <strong>{role && ROLES[role]}</strong>,
          'Invited by': ({ createdBy }) => formatActor(createdBy),
          Expires: ({ expiresAt }) => <Moment time={expiresAt} />,
        }}
        actions={({ id }) => (
          <RemoveButton
            verb="Withdraw"
            what="this invitation"
            remove={() => send('DELETE', '/projects/{project}/invitations/{id}', { project, id })}
          >
            Its link stops working.
          </RemoveButton>
        )}
      />
    </Card>
  );
}

function Manage({ id, username, role }: Member): ReactNode {
  const { project } = useProject();
  const title = `Change the role of ${username}`;
  return (
    <>
      <FormDialog
        title={title}
        button={{ icon: Pencil, variant: 'quiet', label: title }}
        submitText="Save"
        submit={(form) =>
          send('PUT', '/projects/{project}/members/{id}', {
            project,
            id,
            body: { role: choiceOf(form, 'role', ROLES) },
          })
        }
      >
        <RoleField initial={role} />
      </FormDialog>
      <RemoveButton
        what={username}
        remove={() => send('DELETE', '/projects/{project}/members/{id}', { project, id })}
      >
        They keep their account, but lose this project.
      </RemoveButton>
    </>
  );
}

export function MembersPage(): ReactNode {
  const { project, isAdmin } = useProject();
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
            submit={(form) =>
              send('POST', '/projects/{project}/invitations', {
                project,
                body: { role: choiceOf(form, 'role', ROLES) },
              })
            }
            reveal={revealLink}
          >
            <RoleField initial="operator" />
          </FormDialog>
        )
      }
    >
      <div className="card">
        <PagedTable
          list={usePaged('/projects/{project}/members', { project })}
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
