import { Link } from '@tanstack/react-router';
import { Boxes } from 'lucide-react';
import { type ReactNode, use } from 'react';
import type { Pool } from '#api';
import { send } from '../../api/client.js';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { StaleContext } from '../../api/staleness.js';
import { formatCount, labelPairs, toPercent } from '../../support/format.js';
import { Badge, LabelChips, type Tone } from '../../ui/badge.js';
import { RemoveButton } from '../../ui/dialog.js';
import { Empty, Page } from '../../ui/layout.js';
import { byId, PagedTable } from '../../ui/table.js';
import { Elapsed } from '../../ui/time.js';
import { AddPool, EditPool } from './form.js';

const LOOKS: Record<Pool['state'], { title: string; tone: Tone }> = {
  filling: { title: 'Filling', tone: 'neutral' },
  healthy: { title: 'Healthy', tone: 'good' },
  below: { title: 'Below minimum', tone: 'warn' },
  down: { title: 'Down', tone: 'bad' },
};

function PoolState({ pool: { state, belowSince } }: { pool: Pool }): ReactNode {
  const { title, tone } = LOOKS[state];
  if (use(StaleContext)) return <Badge tone="neutral">Was {title.toLowerCase()}</Badge>;
  if (state === 'filling')
    return (
      <>
        <Badge tone={tone}>{title}</Badge> <small>Cannot page until it first reaches its minimum</small>
      </>
    );
  return (
    <Badge tone={tone}>
      <span>
        {title}
        {belowSince && (
          <>
            {' '}
            for <Elapsed since={belowSince} units={1} />
          </>
        )}
      </span>
    </Badge>
  );
}

function Alive({ pool: { alive, expected, effective, selector } }: { pool: Pool }): ReactNode {
  const { project } = useProject();
  // A pool that is filling may have no size yet.
  const hasSize = effective.expected > 0;
  return (
    <>
      <Link className="link" to="/p/$project" params={{ project }} search={{ label: labelPairs(selector) }}>
        {formatCount(alive)}
        {hasSize && ` of ${formatCount(effective.expected)}`}
      </Link>{' '}
      {hasSize && <small>{expected === null ? 'Learnt size' : 'Set size'}</small>}
    </>
  );
}

function minimumOf({ minCount, minShare }: Pool): string {
  return [minCount && formatCount(minCount), minShare && `${toPercent(minShare)}%`]
    .filter(Boolean)
    .join(' and ');
}

export function PoolsPage(): ReactNode {
  const { project, isAdmin } = useProject();
  return (
    <Page
      title="Pools"
      about="A pool pages once when too few of its members are alive."
      actions={isAdmin && <AddPool />}
    >
      <div className="card">
        <PagedTable
          list={usePaged('/projects/{project}/pools', { project })}
          keyOf={byId}
          empty={
            <Empty icon={Boxes} title="No pools yet">
              For workers that come and go, where the number alive matters more than any one of them.
            </Empty>
          }
          columns={{
            Name: ({ name }) => <strong>{name}</strong>,
            State: (pool) => <PoolState pool={pool} />,
            Alive: (pool) => <Alive pool={pool} />,
            Needed: ({ effective }) => formatCount(effective.needed),
            Minimum: minimumOf,
            Members: ({ selector }) => <LabelChips labels={selector} none="All" />,
            Pages: ({ pageMembers }) => (pageMembers ? 'Pool and members' : 'Pool only'),
          }}
          actions={
            isAdmin &&
            ((pool) => (
              <>
                <EditPool pool={pool} />
                <RemoveButton
                  what={pool.name}
                  remove={() => send('DELETE', '/projects/{project}/pools/{id}', { project, id: pool.id })}
                >
                  Its open outage ends, and members that are down page by themselves.
                </RemoveButton>
              </>
            ))
          }
        />
      </div>
    </Page>
  );
}
