import { type UseQueryResult, useQueries } from '@tanstack/react-query';
import { useState } from 'react';
import type { Agent, List, Query } from '#api';
import { live, poll, queryClient } from '../../api/queries.js';

const AGENTS = '/projects/{project}/agents';
const PAGE_SIZE = 50;

export type AgentQuery = Query<typeof AGENTS>;

export interface AgentPages {
  first: UseQueryResult<List<Agent>> | undefined;
  agents: Agent[];
  hasMore: boolean;
  /** Reports which rows are on the screen. */
  setVisibleRows: (firstRow: number, lastRow: number) => void;
}

/** A list that grows as it is scrolled. Only the pages on the screen are polled. */
export function usePagesInView(project: string, filters: AgentQuery): AgentPages {
  const [view, setView] = useState({ from: 0, to: 0, count: 1 });
  const keyOf = (page: number): unknown[] => [AGENTS, project, filters, page];
  const results = useQueries({
    queries: Array.from({ length: view.count }, (_value, page) => ({
      ...live(AGENTS, { project }),
      queryKey: keyOf(page),
      enabled: view.from <= page && page <= view.to,
      // Agents enter and leave a filtered list, so each poll takes the previous page's latest cursor.
      async queryFn(): Promise<List<Agent>> {
        const cursor = queryClient.getQueryData<List<Agent>>(keyOf(page - 1))?.nextCursor;
        return page > 0 && !cursor
          ? { items: [], nextCursor: null }
          : poll(AGENTS, { project, query: { ...filters, limit: PAGE_SIZE, cursor: cursor ?? undefined } });
      },
    })),
  });

  const rows = new Map<string, { agent: Agent; page: number }>();
  let loaded = 0;
  let hasMore = false;
  for (const { data } of results) {
    if (!data) break;
    for (const agent of data.items) rows.set(agent.id, { agent, page: loaded });
    loaded++;
    hasMore = data.nextCursor !== null;
    if (!hasMore) break;
  }
  const ordered = [...rows.values()];
  return {
    first: results[0],
    agents: ordered.map(({ agent }) => agent),
    hasMore,
    setVisibleRows(firstRow, lastRow) {
      const lastPage = hasMore ? loaded : Math.max(0, loaded - 1);
      const to = ordered[lastRow]?.page ?? lastPage;
      const from = ordered[firstRow]?.page ?? Math.max(0, to - 1);
      if (from !== view.from || to !== view.to) setView({ from, to, count: Math.max(view.count, to + 1) });
    },
  };
}
