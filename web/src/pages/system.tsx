import { Plus } from 'lucide-react';
import type { ReactNode } from 'react';
import type { System } from '#api';
import { send } from '../api/client.js';
import { useLive } from '../api/queries.js';
import { useSession } from '../api/session.js';
import { requiredOf, textOf } from '../support/form-values.js';
import { formatCount, formatSeconds } from '../support/format.js';
import { Badge } from '../ui/badge.js';
import { FormDialog } from '../ui/dialog.js';
import { Field } from '../ui/fields.js';
import { Card, Facts, Loaded, Notice, Page } from '../ui/layout.js';
import { byId, Table } from '../ui/table.js';
import { Ago, Moment } from '../ui/time.js';

function Figure({
  title,
  note,
  children,
}: {
  title: string;
  note: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <div className="card tile">
      <span className="tile-title">{title}</span>
      <span className="tile-value">{children}</span>
      <small>{note}</small>
    </div>
  );
}

function Health({ system }: { system: System }): ReactNode {
  const { replicas, gaps, defaults, oldestPendingAt } = system;
  return (
    <>
      {system.stall && (
        <Notice tone="bad">
          <strong>Paging may be held up.</strong> {system.stall}
        </Notice>
      )}
      <div className="tiles">
        <Figure title="Replicas" note="Alive now">
          {replicas.filter(({ alive }) => alive).length}
        </Figure>
        <Figure title="Last sweep" note="On this replica">
          <Ago time={system.lastSweepAt} />
        </Figure>
        <Figure
          title="Pending deliveries"
          note={
            oldestPendingAt ? (
              <>
                Oldest from <Ago time={oldestPendingAt} />
              </>
            ) : (
              'Nothing is waiting'
            )
          }
        >
          {formatCount(system.pendingDeliveries)}
        </Figure>
        <Figure title="Last gap" note="In watching">
          {gaps[0] ? <Ago time={gaps[0].endedAt} /> : 'None'}
        </Figure>
      </div>
      <div className="columns">
        <div className="stack">
          <Card title="Replicas">
            <Table
              items={replicas}
              keyOf={byId}
              empty="None has reported."
              columns={{
                Address: ({ address }) => <code>{address}</code>,
                State: ({ alive }) => (
                  <Badge tone={alive ? 'good' : 'bad'}>{alive ? 'Alive' : 'Silent'}</Badge>
                ),
                Started: ({ startedAt }) => <Ago time={startedAt} />,
                Seen: ({ seenAt }) => <Ago time={seenAt} />,
              }}
            />
          </Card>
          <Card
            title="Gaps"
            about="When no replica was watching. This time never counts as an agent's silence."
          >
            <Table
              items={gaps}
              keyOf={({ startedAt, endedAt }) => startedAt + endedAt}
              empty="There has been none."
              columns={{
                From: ({ startedAt }) => <Moment time={startedAt} />,
                Length: ({ seconds }) =>
                  seconds < 0 ? `The clock stepped back ${formatSeconds(-seconds)}` : formatSeconds(seconds),
              }}
            />
          </Card>
        </div>
        <Card title="Installation">
          <Facts
            facts={{
              Version: system.version,
              Database: system.database === 'sqlite' ? 'SQLite' : 'PostgreSQL',
              'Public URL': <code>{system.publicUrl}</code>,
              'Default timeout': formatSeconds(defaults.timeoutSeconds),
              'Default grace': formatSeconds(defaults.graceSeconds),
            }}
          />
        </Card>
      </div>
    </>
  );
}

export function SystemPage(): ReactNode {
  const { instanceAdmin } = useSession();
  return (
    <Page
      title="System"
      about="The health of Stillhere itself, across all projects."
      actions={
        instanceAdmin && (
          <FormDialog
            title="Add a project"
            button={{ icon: Plus, children: 'Add project' }}
            submitText="Add"
            submit={(form) =>
              send('POST', '/projects', { body: { id: requiredOf(form, 'id'), name: textOf(form, 'name') } })
            }
          >
            <Field
              label="ID"
              name="id"
              placeholder="staging"
              hint="It appears in URLs and cannot be changed."
              required
            />
            <Field label="Name" name="name" placeholder="Same as the ID" />
          </FormDialog>
        )
      }
    >
      <Loaded query={useLive('/system', {})}>{(system) => <Health system={system} />}</Loaded>
    </Page>
  );
}
