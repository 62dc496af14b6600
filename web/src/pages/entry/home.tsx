import { Link, Navigate } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { useSession } from '../../api/session.js';
import { Button } from '../../ui/button.js';
import { Frame } from './frame.js';
import { logOut } from './login.js';

export function Home(): ReactNode {
  const { projects } = useSession();
  const first = projects.find(({ id }) => id === 'default') ?? projects[0];
  if (first) return <Navigate to="/p/$project" params={{ project: first.id }} replace />;
  return (
    <Frame title="No project yet" about="Ask an admin for an invitation link.">
      <Button onClick={logOut}>Log out</Button>
    </Frame>
  );
}

export function HomeLink(): ReactNode {
  return (
    <Link className="button plain" to="/">
      Go to the dashboard
    </Link>
  );
}

export function NotFound(): ReactNode {
  return (
    <Frame title="Page not found" about="It does not exist, or you are not a member of its project.">
      <HomeLink />
    </Frame>
  );
}
