import type { Insertable } from 'kysely';
import type { Transaction } from '../db/database.js';
import type { Consumer, OutboxEntry } from '../db/outbox.js';
import { type DeliveryTable, fromJson } from '../db/schema.js';
import { episodesBySeq } from '../detection/episodes.js';
import { matchesSelector } from '../directory/agent.js';
import { chunks, groupBy } from '../support/collections.js';
import { toSubscription } from './subscriptions.js';

interface Recipient {
  project: string;
  channelId: string;
}

async function openingRecipients(
  tx: Transaction,
  entries: OutboxEntry[],
): Promise<Map<number | null, Recipient[]>> {
  const ends = entries.flatMap(({ event, episodeSeq }) =>
    event === 'agent.online' && episodeSeq ? [episodeSeq] : [],
  );
  const rows = await tx.query
    .selectFrom('stillhere_deliveries')
    .select(['episodeSeq', 'project', 'channelId'])
    .where(tx.engine.isAnyOf('episodeSeq', ends))
    .where('event', '=', 'agent.offline')
    .execute();
  return groupBy(rows, (row) => row.episodeSeq);
}

/** Turns events into deliveries. An end goes wherever its opening went, whatever has changed since. */
export const subscriptionRouter: Consumer = {
  name: 'subscriptions',
  async handle(tx, entries) {
    const rows = await tx.query
      .selectFrom('stillhere_subscriptions')
      .selectAll()
      .orderBy('createdAt')
      .execute();
    const subscriptions = rows.map((row) => ({ ...toSubscription(row), project: row.project }));
    const episodes = await episodesBySeq(
      tx,
      entries.map(({ episodeSeq }) => episodeSeq),
    );
    const told = await openingRecipients(tx, entries);

    const subscribersOf = ({ event, project, episodeSeq }: OutboxEntry): Recipient[] => {
      const episode = episodes.get(episodeSeq);
      const labels = episode && fromJson(episode.labels);
      const matching = subscriptions.filter(
        (subscription) =>
          (project === null || subscription.project === project) &&
          subscription.events.includes(event) &&
          (!labels || matchesSelector(labels, subscription.selector)),
      );
      return [...new Map(matching.map((subscription) => [subscription.channelId, subscription])).values()];
    };

    const deliveries = entries.flatMap((entry): Insertable<DeliveryTable>[] => {
      const { event, episodeSeq, notice, createdAt } = entry;
      const recipients = event === 'agent.online' ? (told.get(episodeSeq) ?? []) : subscribersOf(entry);
      if (event === 'agent.offline') told.set(episodeSeq, recipients);
      return recipients.map(({ project, channelId }) => ({
        project,
        channelId,
        event,
        episodeSeq,
        agentId: episodes.get(episodeSeq)?.agentId,
        notice,
        createdAt,
      }));
    });
    for (const chunk of chunks(deliveries, 500))
      await tx.query.insertInto('stillhere_deliveries').values(chunk).execute();
  },
};
