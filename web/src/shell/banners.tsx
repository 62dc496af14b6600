import { Link } from '@tanstack/react-router';
import { BellOff, WifiOff } from 'lucide-react';
import type { ReactNode } from 'react';
import { useProject } from '../api/session.js';
import { formatMoment } from '../support/format.js';
import { Notice } from '../ui/layout.js';

/** Says when the page cannot be trusted. */
export function TrustBanner({ staleSince }: { staleSince: number | undefined }): ReactNode {
  const { summary } = useProject();
  if (staleSince !== undefined)
    return (
      <Notice tone="bad" icon={WifiOff}>
        <strong>This page is stale.</strong> No update from the server since {formatMoment(staleSince)}. It
        keeps trying.
      </Notice>
    );
  if (summary?.watching === false)
    return (
      <Notice tone="bad">
        <strong>The server cannot store heartbeats.</strong> What you see may be out of date.
      </Notice>
    );
  if (summary?.stall)
    return (
      <Notice tone="bad">
        <strong>Outages may not be paged for,</strong> because {summary.stall}.
      </Notice>
    );
  if (!summary?.failingChannels.length) return null;
  return (
    <Notice tone="bad" icon={BellOff}>
      <strong>Pages are not getting through.</strong> The last send failed for{' '}
      {summary.failingChannels.join(', ')}.
    </Notice>
  );
}

export function NobodyPagedBanner(): ReactNode {
  const { project, summary, isAdmin } = useProject();
  if (summary?.wouldBeHeard !== false) return null;
  return (
    <Notice tone="warn" icon={BellOff}>
      <p>
        <strong>Nobody would be paged.</strong> No working channel is subscribed to outages.{' '}
        <Link className="link" to="/p/$project/channels" params={{ project }}>
          {isAdmin ? 'Set up a channel' : 'See the channels'}
        </Link>
      </p>
    </Notice>
  );
}
