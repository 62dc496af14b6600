import type { UseQueryResult } from '@tanstack/react-query';
import { CircleAlert, type LucideIcon, TriangleAlert } from 'lucide-react';
import { type ReactNode, useEffect } from 'react';
import { isRefusal } from '../api/client.js';
import { TONE_ICONS, type Tone } from './badge.js';

interface Section {
  title: string;
  about?: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Stillhere`;
  }, [title]);
}

export function Page({ title, about, actions, children }: Section): ReactNode {
  useTitle(title);
  return (
    <div className="page">
      <div className="page-head">
        <div>
          <h1>{title}</h1>
          {about && <div className="about">{about}</div>}
        </div>
        <div className="actions">{actions}</div>
      </div>
      {children}
    </div>
  );
}

export function Card({ title, about, actions, children }: Section): ReactNode {
  return (
    <section className="card" aria-label={title}>
      <div className="card-head">
        <div>
          <h2>{title}</h2>
          {about && <p className="about">{about}</p>}
        </div>
        <div className="actions">{actions}</div>
      </div>
      {children}
    </section>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="empty">
      <span className="empty-icon">
        <Icon />
      </span>
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Notice({
  tone,
  icon,
  action,
  children,
}: {
  tone: Tone;
  icon?: LucideIcon;
  action?: ReactNode;
  children: ReactNode;
}): ReactNode {
  const Icon = icon ?? (tone === 'warn' ? TriangleAlert : TONE_ICONS[tone]);
  return (
    <div className={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon />
      <div>{children}</div>
      {action}
    </div>
  );
}

/** Empty facts are left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }): ReactNode {
  return (
    <dl className="facts">
      {Object.entries(facts)
        .filter(([, value]) => Boolean(value))
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** Keeps showing loaded data while the server is unreachable, but replaces it with a refusal's message. */
export function Loaded<Data>({
  query: { data, error },
  children,
}: {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}): ReactNode {
  if (data !== undefined && !isRefusal(error)) return children(data);
  if (error) return <Empty icon={CircleAlert} title={error.message} />;
  return <output className="skeleton" aria-label="Loading" />;
}
