import type { ReactNode } from 'react';
import { useProject } from '../../api/session.js';
import { formatCount } from '../../support/format.js';
import { TONE_ICONS } from '../../ui/badge.js';
import { CONDITIONS, LOOKS } from './condition.js';
import { useFilters } from './filters.js';

export function Counts(): ReactNode {
  const { summary } = useProject();
  const counts = summary?.agents;
  // The two counts are cached apart, so for a moment more can be held than are down.
  const held = summary ? Math.min(summary.held, summary.agents.down) : 0;
  const [filters, filter] = useFilters();
  return (
    <fieldset className="tiles" aria-label="Filter by condition">
      {CONDITIONS.map((condition) => {
        const { title, tone, meaning } = LOOKS[condition];
        const Icon = TONE_ICONS[tone];
        const chosen = filters.condition === condition;
        return (
          <button
            type="button"
            key={condition}
            className={`card tile ${counts?.[condition] ? tone : 'neutral'}`}
            aria-pressed={chosen}
            onClick={() => filter({ condition: chosen ? undefined : condition })}
          >
            <span className="tile-title">
              <Icon /> {title}
            </span>
            <span className="tile-value">{counts ? formatCount(counts[condition]) : '–'}</span>
            {condition === 'down' && held > 0 ? (
              <small className="held">{formatCount(held)} held</small>
            ) : (
              <small>{meaning}</small>
            )}
          </button>
        );
      })}
    </fieldset>
  );
}
