import {
  keepPreviousData,
  QueryCache,
  QueryClient,
  type UseMutationResult,
  type UseQueryOptions,
  type UseQueryResult,
  useMutation,
  useQuery,
} from '@tanstack/react-query';
import { useState } from 'react';
import { isLoggedOut, isRefusal, type Parameters, read } from './client.js';
import type { List } from './types.js';

export const POLL_MS = 3000;
/** Longer than the server keeps a shared answer. */
const OWN_CHANGE_MS = 15_000;

export const SESSION_KEY = ['/session'];

export const queryClient: QueryClient = new QueryClient({
  queryCache: new QueryCache({
    onError(error) {
      if (isLoggedOut(error)) queryClient.setQueryData(SESSION_KEY, null);
    },
  }),
  defaultOptions: {
    // The next poll is the retry. A browser that believes it is offline may still reach this server.
    queries: { retry: false, networkMode: 'always', gcTime: 5000, staleTime: 1000 },
    mutations: { networkMode: 'always' },
  },
});

let changedAt = Number.NEGATIVE_INFINITY;

/** After a change, a shared answer could undo it on the screen, so polls ask for fresh ones for a while. */
export function poll<Result>(path: string, parameters?: Parameters): Promise<Result> {
  return read(path, parameters, performance.now() - changedAt > OWN_CHANGE_MS);
}

export function live<Result>(path: string, parameters: Parameters = {}): UseQueryOptions<Result> {
  return {
    queryKey: [path, parameters],
    queryFn: () => poll(path, parameters),
    refetchInterval: ({ state }) => !isRefusal(state.error) && POLL_MS,
  };
}

/** Polls while the tab is visible. */
export function useLive<Result>(
  path: string,
  parameters?: Parameters,
  options?: Partial<UseQueryOptions<Result>>,
): UseQueryResult<Result> {
  return useQuery({ ...live<Result>(path, parameters), ...options });
}

export interface Paged<Item> {
  query: UseQueryResult<List<Item>>;
  previous?: () => void;
  next?: () => void;
}

/** One live page of a list at a time. Other parameters start again from the first. */
export function usePaged<Item>(path: string, parameters: Parameters = {}): Paged<Item> {
  const list = JSON.stringify([path, parameters]);
  const [trail, setTrail] = useState<{ list: string; cursors: string[] }>({ list, cursors: [] });
  const cursors = trail.list === list ? trail.cursors : [];
  const query = useLive<List<Item>>(
    path,
    { limit: 50, ...parameters, cursor: cursors.at(-1) },
    { placeholderData: keepPreviousData },
  );
  const nextCursor = query.isPlaceholderData ? null : query.data?.nextCursor;
  return {
    query,
    previous: cursors.length > 0 ? () => setTrail({ list, cursors: cursors.slice(0, -1) }) : undefined,
    next: nextCursor ? () => setTrail({ list, cursors: [...cursors, nextCursor] }) : undefined,
  };
}

/** Makes a change, then reloads what is on the screen. */
export function useChange<Input, Result>(
  change: (input: Input) => Promise<Result>,
): UseMutationResult<Result, Error, Input> {
  return useMutation({
    mutationFn: change,
    onSuccess() {
      changedAt = performance.now();
      void queryClient.invalidateQueries();
    },
  });
}
