import { Link, useLocation, useNavigate } from '@tanstack/react-router';
import { ChevronsUpDown, CircleUser, LogOut } from 'lucide-react';
import { Fragment, type ReactNode, useState } from 'react';
import { useProject, useSession } from '../api/session.js';
import { logOut } from '../pages/entry/login.js';
import { formatCount, humanize } from '../support/format.js';
import { applyTheme, savedTheme, THEMES } from '../support/theme.js';
import { Menu, MenuChoice, MenuItem, MenuSeparator } from '../ui/menu.js';
import { SECTIONS, sectionAt } from './sections.js';

function ProjectMenu(): ReactNode {
  const { projects } = useSession();
  const { project } = useProject();
  const navigate = useNavigate();
  const name = projects.find(({ id }) => id === project)?.name ?? project;
  return (
    <Menu
      trigger={
        <button type="button" className="switcher boxed" aria-label={`Project: ${name}`}>
          <span className="avatar" data-initial={project[0]} />
          <span className="grow clip">{name}</span>
          <ChevronsUpDown />
        </button>
      }
    >
      <MenuChoice
        label="Projects"
        options={projects.map((each) => [each.id, each.name])}
        value={project}
        onChange={(chosen) => void navigate({ to: '/p/$project', params: { project: chosen } })}
      />
    </Menu>
  );
}

function AccountMenu(): ReactNode {
  const { user, actor } = useSession();
  const [theme, setTheme] = useState(savedTheme);
  const name = user?.username ?? actor;
  return (
    <Menu
      trigger={
        <button type="button" className="switcher" aria-label={`Account: ${name}`}>
          <span className="avatar" data-initial={name[0]} />
          <span className="grow clip">{name}</span>
          <ChevronsUpDown />
        </button>
      }
    >
      <MenuChoice
        label="Theme"
        options={THEMES.map((each) => [each, humanize(each)])}
        value={theme}
        onChange={(chosen) => {
          applyTheme(chosen);
          setTheme(chosen);
        }}
      />
      <MenuSeparator />
      <MenuItem asChild>
        <Link to="/account">
          <CircleUser /> Account
        </Link>
      </MenuItem>
      <MenuItem onSelect={logOut}>
        <LogOut /> Log out
      </MenuItem>
    </Menu>
  );
}

export function Sidebar({ onNavigate }: { onNavigate?: () => void }): ReactNode {
  const { project, isAdmin, summary } = useProject();
  const current = sectionAt(useLocation().pathname);
  const sections = SECTIONS.filter((section) => isAdmin || !('adminOnly' in section));
  const open = summary?.openIncidents ?? 0;
  return (
    <>
      <ProjectMenu />
      <nav className="navigation" aria-label="Sections">
        {sections.map(({ group, title, to, icon: Icon }, at) => (
          <Fragment key={to}>
            {group && group !== sections[at - 1]?.group && <div className="navigation-group">{group}</div>}
            <Link
              to={to}
              params={{ project }}
              activeOptions={{ exact: true }}
              aria-current={to === current?.to ? 'page' : undefined}
              onClick={onNavigate}
            >
              <Icon />
              <span className="grow">{title}</span>
              {title === 'Incidents' && open > 0 && <span className="count">{formatCount(open)}</span>}
            </Link>
          </Fragment>
        ))}
      </nav>
      <AccountMenu />
    </>
  );
}
