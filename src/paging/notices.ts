import { projectIds } from '../agents/projects.js';
import type { Transaction } from '../db/database.js';
import { fromJson } from '../db/json.js';
import type { OutboxEntry } from '../db/outbox.js';
import { queueDeliveries } from '../delivery/deliveries.js';
import { ringBell } from './bell.js';
import type { SubscriptionRow } from './subscriptions.js';
import { readSubscribers, subscribersOf } from './subscriptions.js';

type Recipient = Pick<SubscriptionRow, 'project' | 'channelId'>;

/** A broken channel is announced on all the project's other channels, with no need to subscribe. */
function otherChannels(tx: Transaction, { project, notice }: OutboxEntry): Promise<Recipient[]> {
  return tx.query
    .selectFrom('stillhere_channels')
    .select(['project', 'id as channelId'])
    .where('project', '=', project)
    .where('id', '!=', String(notice === null ? '' : fromJson(notice).data.channelId))
    .where('ruleId', 'is', null)
    .where('brokenAt', 'is', null)
    .orderBy('name')
    .execute();
}

/** Sends events that are not about an episode to the bell and to their subscribers. */
export async function routeNotices(tx: Transaction, entries: OutboxEntry[]): Promise<void> {
  if (entries.length === 0) return;
  const subscribers = await readSubscribers(tx);
  for (const entry of entries) {
    const { event, notice, createdAt } = entry;
    const projects = entry.project === null ? await projectIds(tx) : [entry.project];
    await ringBell(
      tx,
      projects.map((project) => ({ project, event, notice, createdAt })),
    );
    const recipients: Recipient[] =
      event === 'channel.broken'
        ? await otherChannels(tx, entry)
        : subscribersOf(subscribers, event, entry.project);
    await queueDeliveries(
      tx,
      recipients.map(({ project, channelId }) => ({
        project,
        channelId,
        event,
        severity: 'warning',
        notice,
        createdAt,
      })),
    );
  }
}
