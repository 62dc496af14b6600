import { createRootRoute, createRoute, createRouter } from '@tanstack/react-router';
import { KeysPage } from './pages/access/keys.js';
import { MembersPage } from './pages/access/members.js';
import { AccountPage } from './pages/account.js';
import { AgentPage } from './pages/agent/page.js';
import { AgentsPage } from './pages/agents/page.js';
import { AuditPage } from './pages/audit.js';
import { ChannelsPage } from './pages/channels/page.js';
import { Home, NotFound } from './pages/entry/home.js';
import { JoinPage } from './pages/entry/join.js';
import { SignedIn } from './pages/entry/login.js';
import { EpisodePage, IncidentPage } from './pages/incidents/linked.js';
import { IncidentsPage } from './pages/incidents/page.js';
import { PoolsPage } from './pages/pools/page.js';
import { RulesPage } from './pages/rules/page.js';
import { SilencesPage } from './pages/silences/page.js';
import { SystemPage } from './pages/system.js';
import { Shell } from './shell/shell.js';

type Search = Record<string, unknown>;

/** Keeps values as strings. The router's own parser reads JSON, and would change an id such as 1e3. */
function parseSearch(query: string): Search {
  const parameters = new URLSearchParams(query);
  return Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
}

function stringifySearch(search: Record<string, string | string[] | undefined>): string {
  const pairs = Object.entries(search).flatMap(([name, values]) => all(values).map((value) => [name, value]));
  return pairs.length > 0 ? `?${new URLSearchParams(pairs).toString()}` : '';
}

function all(value: unknown): string[] {
  return [value].flat().filter((each) => typeof each === 'string');
}

/** Takes the first value of each of these parameters. */
function texts<Name extends string>(...names: Name[]): (search: Search) => Partial<Record<Name, string>> {
  return (search) => {
    const found: Partial<Record<Name, string>> = {};
    for (const name of names) found[name] = all(search[name])[0];
    return found;
  };
}

const root = createRootRoute({ notFoundComponent: NotFound });
const signedIn = createRoute({ getParentRoute: () => root, id: 'in', component: SignedIn });
const inSession = { getParentRoute: () => signedIn };
const project = createRoute({
  ...inSession,
  path: 'p/$project',
  component: Shell,
  remountDeps: ({ params }) => params.project,
});
const inProject = { getParentRoute: () => project };

const projectPages = [
  createRoute({
    ...inProject,
    path: '/',
    component: AgentsPage,
    validateSearch: (
      search: Search,
    ): { search?: string; condition?: string; groupBy?: string; label?: string[] } => ({
      ...texts('search', 'condition', 'groupBy')(search),
      label: all(search.label),
    }),
  }),
  createRoute({ ...inProject, path: 'agent', component: AgentPage, validateSearch: texts('id') }),
  createRoute({ ...inProject, path: 'incidents', component: IncidentsPage }),
  createRoute({ ...inProject, path: 'incidents/$id', component: IncidentPage }),
  createRoute({ ...inProject, path: 'episodes/$id', component: EpisodePage }),
  createRoute({ ...inProject, path: 'pools', component: PoolsPage }),
  createRoute({ ...inProject, path: 'silences', component: SilencesPage }),
  createRoute({ ...inProject, path: 'channels', component: ChannelsPage }),
  createRoute({ ...inProject, path: 'rules', component: RulesPage }),
  createRoute({
    ...inProject,
    path: 'audit',
    component: AuditPage,
    validateSearch: texts('action', 'target', 'scope'),
  }),
  createRoute({ ...inProject, path: 'members', component: MembersPage }),
  createRoute({ ...inProject, path: 'keys', component: KeysPage }),
  createRoute({ ...inProject, path: 'system', component: SystemPage }),
];

export const router = createRouter({
  routeTree: root.addChildren([
    createRoute({ getParentRoute: () => root, path: 'join', component: JoinPage }),
    signedIn.addChildren([
      createRoute({ ...inSession, path: '/', component: Home }),
      createRoute({ ...inSession, path: 'login', component: Home }),
      createRoute({ ...inSession, path: 'account', component: AccountPage }),
      project.addChildren(projectPages),
    ]),
  ]),
  basepath: new URL(document.baseURI).pathname,
  notFoundMode: 'root',
  parseSearch,
  stringifySearch,
});

declare module '@tanstack/react-router' {
  interface Register {
    router: typeof router;
  }
}
