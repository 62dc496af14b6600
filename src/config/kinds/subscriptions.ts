import { z } from 'zod';
import { channelStore } from '../../delivery/channel-store.js';
import {
  createSubscriptions,
  deleteSubscriptions,
  NewSubscription,
  SUBSCRIPTION_FIELDS,
  updateSubscriptions,
} from '../../paging/subscriptions.js';
import { indexBy } from '../../support/collections.js';
import { Name } from '../../support/fields.js';
import { formatLabels } from '../../support/format.js';
import { withDurations } from '../durations.js';
import { idsOf, type Kind, listedValues, outdatedPlan, type Planning } from '../kind.js';

const Settings = NewSubscription.omit({ channelId: true });
const SubscriptionItem = z.strictObject({ channel: Name.describe("The channel's name."), ...Settings.shape });
type SubscriptionItem = z.output<typeof SubscriptionItem>;

function eventsOf({ events }: SubscriptionItem): string[] {
  return [...new Set(events)].toSorted();
}

function nameOf(item: SubscriptionItem): string {
  const selector = formatLabels(item.selector);
  return `${item.channel} (${eventsOf(item).join(', ')}${selector && `; ${selector}`})`;
}

/** The names of the channels that there will be. */
async function channelsAfter({ db, project, file, prune }: Planning): Promise<Set<unknown>> {
  const kept = prune && file.channels ? [] : await channelStore.all(db, project);
  return new Set([...kept.map(({ name }) => name), ...listedValues(file.channels, 'name')]);
}

export const subscriptions: Kind<SubscriptionItem, string> = {
  noun: 'subscription',
  schema: withDurations(SubscriptionItem),
  defaults: Settings.parse({}),
  nameOf,
  keyOf: (item) =>
    JSON.stringify([
      item.channel,
      eventsOf(item),
      Object.entries(item.selector)
        .map((pair) => pair.join('='))
        .toSorted(),
    ]),
  view: (item) => ({ ...item, events: eventsOf(item) }),

  async read({ db, project }) {
    const rows = await db.query
      .selectFrom('stillhere_subscriptions as subscription')
      .innerJoin('stillhere_channels as channel', 'channel.id', 'subscription.channelId')
      .selectAll('subscription')
      .select('channel.name as channel')
      .where('subscription.project', '=', project)
      .orderBy('channel.name')
      .orderBy('subscription.id')
      .execute();
    return rows.map((row) => {
      const { channelId: _id, ...settings } = SUBSCRIPTION_FIELDS.fromRow(row);
      return { row: row.id, item: SubscriptionItem.parse({ channel: row.channel, ...settings }) };
    });
  },

  async prepare({ creates, updates, deletes }, planning, all) {
    const { project, file, faults } = planning;
    const channels = await channelsAfter(planning);
    for (const [at, item] of (file.subscriptions ?? []).entries()) {
      const channel: unknown = Object(item).channel;
      if (typeof channel === 'string' && !channels.has(channel))
        faults.add(['subscriptions', at, 'channel'], `there would be no channel ${JSON.stringify(channel)}`);
    }
    for (const stored of file.subscriptions ? [] : all.filter(({ item }) => !channels.has(item.channel)))
      deletes.push({
        stored,
        change: { action: 'delete', kind: 'subscription', name: nameOf(stored.item), fields: [] },
      });

    return {
      async run({ tx }) {
        const byName = indexBy(await channelStore.all(tx, project), ({ name }) => name);
        const added = creates.map(({ item: { channel, ...settings } }) => {
          const channelId = byName.get(channel)?.id;
          if (!channelId) throw outdatedPlan();
          return Object.assign(settings, { channelId });
        });
        await createSubscriptions(tx, added);
        await updateSubscriptions(
          tx,
          updates.map(({ item: { severity, remindSeconds = null }, stored }) => ({
            id: stored.row,
            severity,
            remindSeconds,
          })),
        );
        await deleteSubscriptions(tx, idsOf(deletes));
      },
    };
  },
};
