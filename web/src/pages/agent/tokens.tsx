import { RotateCw } from 'lucide-react';
import type { ReactNode } from 'react';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { numberOf } from '../../support/form-values.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { NumberField } from '../../ui/fields.js';
import { Card } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Ago, Moment } from '../../ui/time.js';
import { Credentials } from '../agents/agent-form.js';

export function Tokens({ id }: { id: string }): ReactNode {
  const { project } = useProject();
  const list = usePaged('/projects/{project}/agents/{id}/tokens', { project, id });
  return (
    <Card
      title="Tokens"
      actions={
        <FormDialog
          title="Make a new token"
          button={{ icon: RotateCw, children: 'New token' }}
          submitText="Make token"
          submit={(form) =>
            send('POST', '/projects/{project}/agents/{id}/tokens', {
              project,
              id,
              body: { overlapSeconds: (numberOf(form, 'hours') ?? 0) * 3600 },
            })
          }
          reveal={(issued) => <Credentials {...issued} />}
        >
          <NumberField
            label="Hours for which the older tokens keep working"
            name="hours"
            defaultValue={24}
            required
          />
        </FormDialog>
      }
    >
      <PagedTable
        list={list}
        keyOf={byId}
        empty="It has no token of its own."
        columns={{
          Created: ({ createdAt }) => <Ago time={createdAt} />,
          Expires: ({ expiresAt }) => (expiresAt ? <Moment time={expiresAt} /> : 'Never'),
        }}
        actions={(token) => (
          <RemoveButton
            verb="Revoke"
            what="this token"
            remove={() =>
              send('DELETE', '/projects/{project}/agents/{id}/tokens/{tokenId}', {
                project,
                id,
                tokenId: token.id,
              })
            }
          >
            Heartbeats that use it are refused at once, so the agent will page unless it has another.
          </RemoveButton>
        )}
      />
    </Card>
  );
}
