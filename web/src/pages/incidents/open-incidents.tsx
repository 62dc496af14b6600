import { Link } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { IncidentRow } from './row.js';

/** The newest open incidents, for the top of the agents page. */
export function OpenIncidents(): ReactNode {
  const { project } = useProject();
  const { data } = useLive('/projects/{project}/incidents', { project, query: { state: 'open', limit: 3 } });
  if (!data?.items.length) return null;
  return (
    <section className="card" aria-label="Open incidents">
      <ul>
        {data.items.map((incident) => (
          <IncidentRow key={incident.id} incident={incident} />
        ))}
      </ul>
      {data.nextCursor && (
        <div className="pager">
          <Link className="link" to="/p/$project/incidents" params={{ project }}>
            All open incidents
          </Link>
        </div>
      )}
    </section>
  );
}
