import { queryOptions } from '@tanstack/react-query';
import { createContext, use } from 'react';
import type { Session, Summary } from '#api';
import { isLoggedOut, read } from './client.js';
import { POLL_MS, SESSION_KEY } from './queries.js';

/** Null when nobody is logged in. */
export const sessionQuery = queryOptions({
  queryKey: SESSION_KEY,
  queryFn: () =>
    read('/session', {}).catch((error: unknown) => {
      if (isLoggedOut(error)) return null;
      throw error;
    }),
  refetchInterval: ({ state }) => (state.data === undefined ? POLL_MS : 60_000),
});

interface CurrentProject {
  project: string;
  isAdmin: boolean;
  isOperator: boolean;
  summary: Summary | undefined;
}

export const SessionContext = createContext<Session | null>(null);
export const ProjectContext = createContext<CurrentProject | null>(null);

export function useSession(): Session {
  const session = use(SessionContext);
  if (!session) throw new Error('This page needs a session.');
  return session;
}

export function useProject(): CurrentProject {
  const project = use(ProjectContext);
  if (!project) throw new Error('This page needs a project.');
  return project;
}
