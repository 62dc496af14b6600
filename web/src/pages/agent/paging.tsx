import type { ReactNode } from 'react';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { Badge, Chips } from '../../ui/badge.js';
import { Card, Facts, Loaded } from '../../ui/layout.js';
import { DeliveryBadge, eventName } from '../incidents/status.js';

export function Paging({ id }: { id: string }): ReactNode {
  const { project } = useProject();
  const query = useLive('/projects/{project}/agents/{id}/explanation', { project, id });
  return (
    <Card title="Why was I paged, or why not?">
      <Loaded query={query}>
        {({ reasons, recipients, rules, deliveries }) => (
          <>
            <div className="card-body reasons">
              {reasons.map((reason) => (
                <p key={reason}>{reason}</p>
              ))}
            </div>
            <Facts
              facts={{
                'Would be told':
                  recipients.length === 0
                    ? 'Only the bell'
                    : recipients.map((channel) => (
                        <div className="actions" key={channel.id}>
                          <strong>{channel.name}</strong>
                          <span className="muted">
                            {channel.type}, as {channel.severity}
                          </span>
                          {channel.brokenAt && <Badge tone="bad">Broken</Badge>}
                        </div>
                      )),
                'Rules that match': (
                  <Chips
                    items={rules.map(({ name, dryRun }) => (dryRun ? `${name} (dry run)` : name))}
                    none="None"
                  />
                ),
                'Last outage':
                  deliveries.length > 0 &&
                  deliveries.map((delivery) => (
                    <div className="actions" key={delivery.id}>
                      <DeliveryBadge status={delivery.status} attempts={delivery.attempts} />
                      {eventName(delivery.event)} to {delivery.channelName}
                      <span className="muted">{delivery.status === 'pending' && delivery.lastError}</span>
                    </div>
                  )),
              }}
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}
