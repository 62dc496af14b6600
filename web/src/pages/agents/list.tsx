import { Link } from '@tanstack/react-router';
import { useWindowVirtualizer } from '@tanstack/react-virtual';
import { SearchX, X } from 'lucide-react';
import { type ReactNode, useEffect, useLayoutEffect, useState } from 'react';
import type { Agent } from '#api';
import { useProject } from '../../api/session.js';
import { LabelChips } from '../../ui/badge.js';
import { Button } from '../../ui/button.js';
import { SearchBox } from '../../ui/fields.js';
import { Empty, Loaded } from '../../ui/layout.js';
import { Ago } from '../../ui/time.js';
import { ConditionBadge, LOOKS } from './condition.js';
import { LIST_ID, useFilters } from './filters.js';
import { type AgentPages, type AgentQuery, usePagesInView } from './pages-in-view.js';

function Row({ agent }: { agent: Agent }): ReactNode {
  const { project } = useProject();
  return (
    <Link className="agent-row" to="/p/$project/agent" params={{ project }} search={{ id: agent.id }}>
      <span className="clip">
        <strong>{agent.name}</strong> {agent.name !== agent.id && <span className="muted">{agent.id}</span>}
      </span>
      <span>
        <ConditionBadge agent={agent} />
      </span>
      <LabelChips labels={agent.labels} />
      <span className="muted">
        <Ago time={agent.lastSeen} />
      </span>
    </Link>
  );
}

/** How far down the page an element starts, which changes as the cards above it load. */
function usePageOffset(element: HTMLElement | null): number {
  const [offset, setOffset] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setOffset((element?.getBoundingClientRect().top ?? 0) + scrollY);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(document.body);
    measure();
    return () => observer.disconnect();
  }, [element]);
  return offset;
}

function Rows({ agents, hasMore, setVisibleRows }: AgentPages): ReactNode {
  const [list, setList] = useState<HTMLElement | null>(null);
  const scrollMargin = usePageOffset(list);
  const virtualizer = useWindowVirtualizer({
    count: agents.length + Number(hasMore),
    estimateSize: () => 44,
    overscan: 10,
    scrollMargin,
    useFlushSync: false,
  });
  const rows = virtualizer.getVirtualItems();
  useEffect(() => setVisibleRows(rows[0]?.index ?? 0, rows.at(-1)?.index ?? 0));
  if (agents.length === 0) return <Empty icon={SearchX} title="No agent matches" />;
  return (
    <>
      <div className="agent-row heading" aria-hidden>
        <span>Agent</span>
        <span>Condition</span>
        <span>Labels</span>
        <span>Last heartbeat</span>
      </div>
      <ul ref={setList} className="agent-rows" style={{ height: virtualizer.getTotalSize() }}>
        {rows.map(({ index, start }) => {
          const agent = agents[index];
          return (
            <li
              key={agent?.id ?? ''}
              ref={virtualizer.measureElement}
              data-index={index}
              style={{ top: start - scrollMargin }}
            >
              {agent ? <Row agent={agent} /> : <div className="agent-row muted">Loading…</div>}
            </li>
          );
        })}
      </ul>
    </>
  );
}

function Matches({ filters }: { filters: AgentQuery }): ReactNode {
  const pages = usePagesInView(useProject().project, filters);
  return pages.first && <Loaded query={pages.first}>{() => <Rows {...pages} />}</Loaded>;
}

export function AgentList(): ReactNode {
  const [{ search, condition, label }, filter] = useFilters();
  const filters = { search, condition, label };
  return (
    // The section keeps its height while a search loads, so that the page does not jump.
    <section id={LIST_ID} className="agent-list" aria-label="Agent list">
      <div className="card">
        <div className="toolbar">
          <SearchBox label="Search agents" value={search} onChange={(text) => filter({ search: text })} />
          {condition && (
            <Button title="Remove this filter" onClick={() => filter({ condition: undefined })}>
              {LOOKS[condition].title} <X />
            </Button>
          )}
          {label.map((pair) => (
            <Button
              key={pair}
              title="Remove this filter"
              onClick={() => filter({ label: label.filter((each) => each !== pair) })}
            >
              <span className="clip">{pair}</span> <X />
            </Button>
          ))}
        </div>
        <Matches key={JSON.stringify(filters)} filters={filters} />
      </div>
    </section>
  );
}
