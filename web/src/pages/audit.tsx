import { useNavigate, useSearch } from '@tanstack/react-router';
import { Download, ScrollText, ShieldCheck } from 'lucide-react';
import type { ReactNode } from 'react';
import type { AuditRecord, Verification } from '#api';
import { downloadUrl, send } from '../api/client.js';
import { useChange, usePaged } from '../api/queries.js';
import { useProject, useSession } from '../api/session.js';
import { plural } from '../support/format.js';
import { Button } from '../ui/button.js';
import { SearchBox, Segments } from '../ui/fields.js';
import { Empty, Notice, Page } from '../ui/layout.js';
import { PagedTable } from '../ui/table.js';
import { Moment } from '../ui/time.js';

function Verdict({ verification }: { verification: Verification }): ReactNode {
  if (!verification.ok)
    return (
      <Notice tone="bad">
        <strong>The log fails verification at row {verification.firstBadRow}.</strong> {verification.reason}
      </Notice>
    );
  return (
    <Notice tone="good">
      <strong>The log is intact.</strong> {plural(verification.rows, 'row')} verified. Keep this checkpoint
      elsewhere to catch a rollback: <code>{verification.checkpoint}</code>
    </Notice>
  );
}

function Details({ details }: AuditRecord): ReactNode {
  const count = Object.keys(details).length;
  if (count === 0) return null;
  return (
    <details>
      <summary>{plural(count, 'field')}</summary>
      <code>{JSON.stringify(details, null, 2)}</code>
    </details>
  );
}

export function AuditPage(): ReactNode {
  const { project } = useProject();
  const { instanceAdmin } = useSession();
  const { action, target, scope } = useSearch({ from: '/in/p/$project/audit' });
  const navigate = useNavigate({ from: '/p/$project/audit' });
  const filter = (changes: Record<string, string | undefined>): void =>
    void navigate({ search: { action, target, scope, ...changes }, replace: true });
  const ofInstance = instanceAdmin && scope === 'instance';
  const query = { action, target };
  const list = usePaged(ofInstance ? '/audit' : '/projects/{project}/audit', { project, query });
  const verify = useChange(() => send('POST', '/audit/verify', {}));
  return (
    <Page
      title="Audit log"
      about="Every outage and change, in a signed chain."
      actions={
        <>
          <Button
            icon={ShieldCheck}
            aria-disabled={verify.isPending}
            onClick={() => verify.mutate(undefined)}
          >
            {verify.isPending ? 'Verifying…' : 'Verify'}
          </Button>
          {!ofInstance && (
            <a
              className="button plain"
              href={downloadUrl('/projects/{project}/audit.csv', { project, query })}
              download
            >
              <Download /> Export CSV
            </a>
          )}
        </>
      }
    >
      {verify.data && <Verdict verification={verify.data} />}
      {verify.error && <Notice tone="bad">{verify.error.message}</Notice>}
      <div className="card">
        <div className="toolbar">
          {instanceAdmin && (
            <Segments
              label="Scope"
              options={[
                ['project', 'Project'],
                ['instance', 'Instance'],
              ]}
              value={ofInstance ? 'instance' : 'project'}
              onChange={(chosen) => filter({ scope: chosen })}
            />
          )}
          <SearchBox label="Exact action" value={action} onChange={(text) => filter({ action: text })} />
          <SearchBox label="Exact target" value={target} onChange={(text) => filter({ target: text })} />
        </div>
        <PagedTable
          list={list}
          keyOf={({ seq }) => seq}
          empty={<Empty icon={ScrollText} title="No row matches" />}
          columns={{
            Action: (row) => (
              <button
                type="button"
                className="link"
                title="Show only this action"
                onClick={() => filter({ action: row.action })}
              >
                {row.action}
              </button>
            ),
            Target: (row) => row.target,
            By: ({ actor }) => actor,
            When: ({ at }) => <Moment time={at} />,
            Details: (row) => <Details {...row} />,
            Row: ({ seq }) => <span className="muted">{seq}</span>,
          }}
        />
      </div>
    </Page>
  );
}
