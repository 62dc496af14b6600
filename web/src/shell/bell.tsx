import * as Popover from '@radix-ui/react-popover';
import { Link } from '@tanstack/react-router';
import { BellIcon, CheckCheck } from 'lucide-react';
import type { ReactNode } from 'react';
import type { BellItem } from '#api';
import { send } from '../api/client.js';
import { useLive } from '../api/queries.js';
import { useProject } from '../api/session.js';
import { TONE_ICONS, type Tone } from '../ui/badge.js';
import { ActionButton, Button } from '../ui/button.js';
import { Empty, Loaded } from '../ui/layout.js';
import { Ago } from '../ui/time.js';

const TONES: Record<string, Tone> = { 'agent.offline': 'bad', 'agent.online': 'good' };

function Item({
  item: { event, title, text, incidentId, createdAt },
  unread,
}: {
  item: BellItem;
  unread: boolean;
}): ReactNode {
  const { project } = useProject();
  const tone = TONES[event] ?? 'info';
  const Icon = TONE_ICONS[tone];
  const className = `bell-item ${tone}`;
  const content = (
    <>
      <Icon />
      <span className="grow">
        <strong>{title}</strong>
        <small>{text}</small>
        <small>
          <Ago time={createdAt} />
        </small>
      </span>
      {unread && <span className="dot info" role="img" aria-label="Unread" />}
    </>
  );
  if (incidentId === null) return <div className={className}>{content}</div>;
  return (
    <Popover.Close asChild>
      <Link className={className} to="/p/$project/incidents/$id" params={{ project, id: incidentId }}>
        {content}
      </Link>
    </Popover.Close>
  );
}

function Items({ unread }: { unread: number }): ReactNode {
  const { project } = useProject();
  const query = useLive('/projects/{project}/notifications', { project, query: { limit: 30 } });
  const newest = query.data?.items[0];
  return (
    <>
      <div className="card-head">
        <h2>Notifications</h2>
        {newest && unread > 0 && (
          <ActionButton
            variant="quiet"
            icon={CheckCheck}
            action={() =>
              send('POST', '/projects/{project}/notifications/read', { project, body: { upTo: newest.id } })
            }
            done="Marked as read."
          >
            Mark all read
          </ActionButton>
        )}
      </div>
      <Loaded query={query}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty icon={BellIcon} title="Nothing yet">
              Outages and recoveries appear here.
            </Empty>
          ) : (
            <ul>
              {items.map((item, at) => (
                <li key={item.id}>
                  <Item item={item} unread={at < unread} />
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </>
  );
}

export function Bell(): ReactNode {
  const unread = useProject().summary?.unread ?? 0;
  const shown = unread > 99 ? '99+' : unread;
  return (
    <div className="bell">
      <Popover.Root>
        <Popover.Trigger asChild>
          <Button
            variant="quiet"
            icon={BellIcon}
            label={unread > 0 ? `Notifications, ${shown} unread` : 'Notifications'}
          >
            {unread > 0 && <span className="count">{shown}</span>}
          </Button>
        </Popover.Trigger>
        <Popover.Content
          className="popover"
          aria-label="Notifications"
          align="end"
          sideOffset={6}
          collisionPadding={8}
        >
          <Items unread={unread} />
        </Popover.Content>
      </Popover.Root>
    </div>
  );
}
