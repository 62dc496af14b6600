import { Link, Outlet, useLocation, useParams } from '@tanstack/react-router';
import { ChevronRight, MenuIcon } from 'lucide-react';
import { type ReactNode, useMemo, useRef } from 'react';
import type { Session } from '#api';
import { poll, useLive } from '../api/queries.js';
import { ProjectContext, useSession } from '../api/session.js';
import { StaleContext, useStaleSince } from '../api/staleness.js';
import { NotFound } from '../pages/entry/home.js';
import { noteServerTime } from '../support/clock.js';
import { Dialog } from '../ui/dialog.js';
import { NobodyPagedBanner, TrustBanner } from './banners.js';
import { Bell } from './bell.js';
import { Brand } from './brand.js';
import { sectionAt } from './sections.js';
import { Sidebar } from './sidebar.js';

function TopBar({ project, name, stale }: { project: string; name: string; stale: boolean }): ReactNode {
  const section = sectionAt(useLocation().pathname);
  return (
    <div className="top-bar">
      <div className="drawer-button">
        <Dialog title="Stillhere" kind="drawer" button={{ icon: MenuIcon, variant: 'quiet', label: 'Menu' }}>
          {(close) => <Sidebar onNavigate={close} />}
        </Dialog>
      </div>
      <div className="crumbs">
        <span className="clip">{name}</span>
        <ChevronRight />
        {section && (
          <Link to={section.to} params={{ project }}>
            {section.title}
          </Link>
        )}
      </div>
      <span className="liveness">
        <span className={`dot ${stale ? 'neutral' : 'good'}`} />
        {stale ? 'Stale' : 'Live'}
      </span>
      <Bell />
    </div>
  );
}

function ProjectShell({ id: project, name, role }: Session['projects'][number]): ReactNode {
  const { data: summary, dataUpdatedAt } = useLive(
    '/projects/{project}/summary',
    { project },
    {
      async queryFn() {
        const fresh = await poll('/projects/{project}/summary', { project });
        noteServerTime(fresh.now);
        return fresh;
      },
    },
  );
  const staleSince = useStaleSince(dataUpdatedAt);
  const stale = staleSince !== undefined || summary?.watching === false;
  const main = useRef<HTMLElement>(null);
  const current = useMemo(
    () => ({ project, summary, isAdmin: role === 'admin', isOperator: role !== 'viewer' }),
    [project, summary, role],
  );
  return (
    <ProjectContext value={current}>
      <StaleContext value={stale}>
        <div className="shell" data-stale={stale}>
          <aside className="sidebar">
            <div className="sidebar-content">
              {/* This is a button because the base element would make a #fragment link leave the page. */}
              <button type="button" className="skip visually-hidden" onClick={() => main.current?.focus()}>
                Skip to content
              </button>
              <Brand />
              <Sidebar />
            </div>
          </aside>
          <div>
            <header className="top banner">
              <TopBar project={project} name={name} stale={stale} />
              <TrustBanner staleSince={staleSince} />
            </header>
            <main ref={main} tabIndex={-1}>
              <div className="banner">
                <NobodyPagedBanner />
              </div>
              <Outlet />
            </main>
          </div>
        </div>
      </StaleContext>
    </ProjectContext>
  );
}

export function Shell(): ReactNode {
  const { project } = useParams({ from: '/in/p/$project' });
  const membership = useSession().projects.find(({ id }) => id === project);
  return membership ? <ProjectShell {...membership} /> : <NotFound />;
}
