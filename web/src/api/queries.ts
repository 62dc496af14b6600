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
import type { Answer, Input, Item, List, ListPath, Path } from '#api';
import { isLoggedOut, isRefusal, read } from './client.js';

export const POLL_MS = 3000;
/** How long polls bypass shared answers after a change: longer than the server keeps one. */
const OWN_CHANGE_MS = 15_000;

export const SESSION_KEY = ['/session'];

export const queryClient: QueryClient = new QueryClient({
  queryCache: new QueryCache({
    onError(error) {
      if (isLoggedOut(error)) queryClient.setQueryData(SESSION_KEY, null);
    },
  }),
  defaultOptions: {
    // The next poll serves as the retry. Polls go on while offline, since the server may be local.
    queries: { retry: false, networkMode: 'always', gcTime: 5000, staleTime: 1000 },
    mutations: { networkMode: 'always' },
  },
});

let changedAt = Number.NEGATIVE_INFINITY;

/** Asks for fresh answers for a while after a change, since an older shared one would seem to undo it. */
export function poll<P extends Path<'GET'>>(path: P, input: Input<'GET', P>): Promise<Answer<'GET', P>> {
  return read(path, input, performance.now() - changedAt > OWN_CHANGE_MS);
}

export function live<P extends Path<'GET'>>(
  path: P,
  input: Input<'GET', P>,
): UseQueryOptions<Answer<'GET', P>> {
  return {
    queryKey: [path, input],
    queryFn: () => poll(path, input),
    refetchInterval: ({ state }) => !isRefusal(state.error) && POLL_MS,
  };
}

/** Polls while the tab is visible. */
export function useLive<P extends Path<'GET'>>(
  path: P,
  input: Input<'GET', P>,
  options?: Partial<UseQueryOptions<Answer<'GET', P>>>,
): UseQueryResult<Answer<'GET', P>> {
  return useQuery({ ...live(path, input), ...options });
}

export interface Paged<Row> {
  query: UseQueryResult<List<Row>>;
  previous?: () => void;
  next?: () => void;
}

/** Polls one page of a list at a time. A change of input goes back to the first page. */
export function usePaged<P extends ListPath>(path: P, input: Input<'GET', P>): Paged<Item<P>>;
export function usePaged(path: ListPath, input: Input<'GET', ListPath>): Paged<unknown> {
  const list = JSON.stringify([path, input]);
  const [trail, setTrail] = useState<{ list: string; cursors: string[] }>({ list, cursors: [] });
  const cursors = trail.list === list ? trail.cursors : [];
  const query = useLive(
    path,
    { ...input, query: { limit: 50, ...input.query, cursor: cursors.at(-1) } },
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
export function useChange<Given, Result>(
  change: (given: Given) => Promise<Result>,
): UseMutationResult<Result, Error, Given> {
  return useMutation({
    mutationFn: change,
    onSuccess() {
      changedAt = performance.now();
      void queryClient.invalidateQueries();
    },
  });
}
