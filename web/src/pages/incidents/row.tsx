import { ChevronRight } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import type { Incident } from '#api';
import { IncidentDetail } from './detail.js';
import { IncidentActions, IncidentBadge, IncidentGist } from './status.js';

export function IncidentRow({ incident }: { incident: Incident }): ReactNode {
  const [expanded, setExpanded] = useState(false);
  return (
    <li className="incident">
      <div className="incident-row">
        <button
          type="button"
          className="disclosure"
          aria-expanded={expanded}
          onClick={() => setExpanded(!expanded)}
        >
          <ChevronRight />
          <IncidentBadge incident={incident} />
          <span className="incident-title">
            <strong>{incident.title}</strong>
            <small>
              <IncidentGist incident={incident} />
            </small>
          </span>
        </button>
        <div className="actions">
          <IncidentActions incident={incident} />
        </div>
      </div>
      {expanded && (
        <div className="incident-detail">
          <IncidentDetail {...incident} />
        </div>
      )}
    </li>
  );
}
