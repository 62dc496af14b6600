import { CircleCheck, History } from 'lucide-react';
import type { ReactNode } from 'react';
import { usePaged } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { Card, Empty, Loaded, Page } from '../../ui/layout.js';
import { Pager } from '../../ui/table.js';
import { IncidentRow } from './row.js';

function Incidents({
  title,
  state,
  children,
}: {
  title: string;
  state: 'open' | 'ended';
  children: ReactNode;
}): ReactNode {
  const { project } = useProject();
  const list = usePaged('/projects/{project}/incidents', { project, query: { state, limit: 25 } });
  return (
    <Card title={title}>
      <Loaded query={list.query}>
        {({ items }) =>
          items.length === 0 ? (
            children
          ) : (
            <ul>
              {items.map((incident) => (
                <IncidentRow key={incident.id} incident={incident} />
              ))}
            </ul>
          )
        }
      </Loaded>
      <Pager {...list} />
    </Card>
  );
}

export function IncidentsPage(): ReactNode {
  return (
    <Page title="Incidents" about="Outages that have one cause are one incident.">
      <Incidents title="Open" state="open">
        <Empty icon={CircleCheck} title="No open incident" />
      </Incidents>
      <Incidents title="Ended" state="ended">
        <Empty icon={History} title="None has ended yet" />
      </Incidents>
    </Page>
  );
}
