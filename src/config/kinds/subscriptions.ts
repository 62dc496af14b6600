import { z } from 'zod';
import {
  createSubscription,
  deleteSubscription,
  NewSubscription,
  toSubscription,
  updateSubscription,
} from '../../paging/subscriptions.js';
import { indexBy } from '../../support/collections.js';
import { Name } from '../../support/fields.js';
import { formatLabels } from '../../support/format.js';
import { withDurations } from '../durations.js';
import { type Kind, listedValues, outdatedPlan, type Planning } from '../kind.js';
import { readChannels } from './channels.js';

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
  const kept = prune && file.channels ? [] : await readChannels(db, project);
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
      const { events, selector, severity, remindSeconds } = toSubscription(row);
      const item = SubscriptionItem.parse({
        channel: row.channel,
        events,
        selector,
        severity,
        remindSeconds,
      });
      return { row: row.id, item };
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
      async run({ tx, done }) {
        const byName = indexBy(await readChannels(tx, project), ({ name }) => name);
        for (const { item, change } of creates) {
          const channelId = byName.get(item.channel)?.id;
          if (!channelId) throw outdatedPlan();
          done(change, (await createSubscription(tx, project, { ...item, channelId })).id);
        }
        for (const { item, change, stored } of updates) {
          await updateSubscription(tx, stored.row, item);
          done(change, stored.row);
        }
        for (const { change, stored } of deletes) {
          await deleteSubscription(tx, project, stored.row);
          done(change, stored.row);
        }
      },
    };
  },
};
