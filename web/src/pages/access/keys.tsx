import { Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import type { NewApiKey } from '#api';
import { formatQuotas } from '../../../../src/support/format.js';
import { DAY } from '../../../../src/support/time.js';
import { send, serverUrl } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { useNow } from '../../support/clock.js';
import { choiceOf, numberOf, requiredOf, textOf } from '../../support/form-values.js';
import { formatActor } from '../../support/format.js';
import { Badge, LabelChips } from '../../ui/badge.js';
import { Copyable } from '../../ui/copyable.js';
import { FormDialog, RemoveButton } from '../../ui/dialog.js';
import { Field, MoreOptions, NumberField } from '../../ui/fields.js';
import { Card, Page } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Ago, Moment } from '../../ui/time.js';
import {
  AgentLabels,
  Ephemeral,
  ExistingSecret,
  monitoringFieldsOf,
  Thresholds,
} from '../agents/agent-fields.js';
import { curlLine } from '../agents/agent-form.js';
import { ChangeQuotas } from './quotas.js';
import { ROLES, RoleField } from './roles.js';

function KeyState({
  revokedAt,
  expiresAt,
  fullAt,
}: {
  revokedAt: string | null;
  expiresAt?: string | null;
  fullAt?: string | null;
}): ReactNode {
  const now = useNow();
  if (revokedAt) return <Badge tone="neutral">Revoked</Badge>;
  if (fullAt) return <Badge tone="bad">Full</Badge>;
  return expiresAt && Date.parse(expiresAt) <= now ? (
    <Badge tone="neutral">Expired</Badge>
  ) : (
    <Badge tone="good">Active</Badge>
  );
}

function revealKey({ key }: { key: string }): ReactNode {
  return <Copyable text={key}>Copy the key now: it is shown only once.</Copyable>;
}

function apiKeyOf(form: FormData): NewApiKey {
  const days = numberOf(form, 'days');
  return {
    name: requiredOf(form, 'name'),
    role: choiceOf(form, 'role', ROLES),
    expiresAt: days ? new Date(Date.now() + days * DAY).toISOString() : undefined,
  };
}

function ApiKeys(): ReactNode {
  const { project } = useProject();
  return (
    <Card
      title="API keys"
      about="For scripts and the command line."
      actions={
        <FormDialog
          title="Add an API key"
          button={{ icon: Plus, children: 'Add API key' }}
          submitText="Add"
          submit={(form) => send('POST', '/projects/{project}/api-keys', { project, body: apiKeyOf(form) })}
          reveal={revealKey}
        >
          <Field label="Name" name="name" required />
          <RoleField initial="viewer" />
          <NumberField label="Days until it expires" name="days" min={1} max={36_500} placeholder="Never" />
        </FormDialog>
      }
    >
      <PagedTable
        list={usePaged('/projects/{project}/api-keys', { project })}
        keyOf={byId}
        empty="There are none."
        columns={{
          Name: ({ name }) => <strong>{name}</strong>,
          Role: ({ role }) => ROLES[role],
          State: (key) => <KeyState {...key} />,
          Expires: ({ expiresAt }) => (expiresAt ? <Moment time={expiresAt} /> : 'Never'),
          'Made by': ({ createdBy }) => formatActor(createdBy),
        }}
        actions={({ id, name, revokedAt }) =>
          !revokedAt && (
            <RemoveButton
              verb="Revoke"
              what={name}
              remove={() => send('DELETE', '/projects/{project}/api-keys/{id}', { project, id })}
            >
              It stops working at once.
            </RemoveButton>
          )
        }
      />
    </Card>
  );
}

function EnrolmentKeys(): ReactNode {
  const { project } = useProject();
  return (
    <Card
      title="Enrolment keys"
      about="One key lets a whole fleet register itself with its first heartbeats."
      actions={
        <FormDialog
          title="Add an enrolment key"
          button={{ icon: Plus, children: 'Add enrolment key' }}
          submitText="Add"
          submit={(form) =>
            send('POST', '/projects/{project}/enrolment-keys', {
              project,
              body: { name: requiredOf(form, 'name'), ...monitoringFieldsOf(form), key: textOf(form, 'key') },
            })
          }
          reveal={(made) => (
            <>
              {revealKey(made)}
              <Copyable text={curlLine(`${serverUrl(`ping/${made.key}`)}/$(hostname)?create=1`)}>
                This line enrols a machine under its host name, and sends a heartbeat for it.
              </Copyable>
            </>
          )}
        >
          <Field label="Name" name="name" required />
          <AgentLabels />
          <Thresholds />
          <MoreOptions>
            <Ephemeral />
            <ExistingSecret name="key" />
          </MoreOptions>
        </FormDialog>
      }
    >
      <PagedTable
        list={usePaged('/projects/{project}/enrolment-keys', { project })}
        keyOf={byId}
        empty="There are none."
        columns={{
          Name: ({ name }) => <strong>{name}</strong>,
          Labels: ({ labels }) => <LabelChips labels={labels} none="None" />,
          Kind: ({ ephemeral }) => (ephemeral ? 'Ephemeral' : 'Permanent'),
          Agents: (key) => formatQuotas(key).agents,
          Data: (key) => formatQuotas(key).bytes,
          State: (key) => <KeyState {...key} />,
          Made: ({ createdAt }) => <Ago time={createdAt} />,
        }}
        actions={(key) =>
          !key.revokedAt && (
            <>
              <ChangeQuotas of={key} />
              <RemoveButton
                verb="Revoke"
                what={key.name}
                remove={() =>
                  send('DELETE', '/projects/{project}/enrolment-keys/{id}', { project, id: key.id })
                }
              >
                Heartbeats that use it are refused at once, so the agents that rely on it will page.
              </RemoveButton>
            </>
          )
        }
      />
    </Card>
  );
}

export function KeysPage(): ReactNode {
  return (
    <Page title="Keys" about="A key is shown once, when it is made.">
      <EnrolmentKeys />
      <ApiKeys />
    </Page>
  );
}
