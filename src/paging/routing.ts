import { projectIds } from '../agents/projects.js';
import type { Transaction } from '../db/database.js';
import { fromJson } from '../db/json.js';
import type { Consumer, OutboxEntry } from '../db/outbox.js';
import { typeOf } from '../delivery/channel-store.js';
import { queueDeliveries } from '../delivery/deliveries.js';
import type { EpisodeRow } from '../detection/episodes/episodes.js';
import { groupBy, pluck } from '../support/collections.js';
import { readMoment } from '../time/steady-time.js';
import type { WatchClock } from '../time/watched-time.js';
import { ringBell } from './bell.js';
import { shareIncidents } from './flapping.js';
import { countEnds, groupEpisodes } from './incidents/grouping.js';
import { type News, newsOf } from './news.js';
import type { SubscriptionRow } from './subscriptions.js';
import { subscribersOf } from './subscriptions.js';
import type { RoutedDelivery } from './threads/counts.js';
import { countIntoThreads } from './threads/counts.js';

type Recipient = Pick<SubscriptionRow, 'project' | 'channelId' | 'severity'> & Partial<SubscriptionRow>;
async function openingRecipients(
  tx: Transaction,
  ended: EpisodeRow[],
): Promise<Map<number | null, Recipient[]>> {
  const rows = await tx.query
    .selectFrom('stillhere_deliveries')
    .select(['episodeSeq', 'project', 'channelId', 'severity'])
    .where(tx.engine.isAnyOf('episodeSeq', pluck(ended, 'seq')))
    .where('event', '=', 'agent.offline')
    .execute();
  return groupBy(rows, (row) => row.episodeSeq);
}

/** A broken channel is announced on all the project's other channels, with no need to subscribe. */
async function otherChannels(tx: Transaction, { project, notice }: News): Promise<Recipient[]> {
  const rows = await tx.query
    .selectFrom('stillhere_channels')
    .select(['project', 'id as channelId'])
    .where('project', '=', project)
    .where('id', '!=', String(notice === null ? '' : fromJson(notice).data.channelId))
    .where('ruleId', 'is', null)
    .where('brokenAt', 'is', null)
    .orderBy('name')
    .execute();
  return rows.map((row) => ({ ...row, severity: 'warning' }));
}

async function ringNotices(tx: Transaction, entries: OutboxEntry[]): Promise<void> {
  for (const { project, event, notice, createdAt } of entries) {
    if (notice === null) continue;
    const projects = project === null ? await projectIds(tx) : [project];
    await ringBell(
      tx,
      projects.map((each) => ({ project: each, event, notice, createdAt })),
    );
  }
}

/** Turns events into incidents, bell items and deliveries. An end goes wherever its opening went. */
export function subscriptionRouter(watchClock: WatchClock): Consumer {
  return {
    name: 'subscriptions',
    async handle(tx, entries) {
      const { now, steady } = await readMoment(tx);
      const news = await newsOf(tx, entries, steady);
      const episodesOf = (wanted: string, from = news): EpisodeRow[] =>
        from.flatMap(({ event, episode }) => (event === wanted ? (episode ?? []) : []));
      const forPeople = news.filter(({ audience }) => audience !== 'machines');
      await groupEpisodes(tx, await watchClock.confirmed(tx), episodesOf('agent.offline', forPeople));
      await shareIncidents(tx, episodesOf('agent.offline'));
      await countEnds(tx, episodesOf('agent.online', forPeople), now);
      await ringNotices(tx, entries);

      const subscriptions = await tx.query
        .selectFrom('stillhere_subscriptions')
        .selectAll()
        .orderBy('createdAt')
        .execute();
      const told = await openingRecipients(tx, episodesOf('agent.online'));
      const channels = await tx.query.selectFrom('stillhere_channels').select(['id', 'type']).execute();
      const audienceOf = new Map(channels.map((channel) => [channel.id, typeOf(channel).audience]));
      const subscribers = new Map<string, Recipient[]>();
      const recipientsOf = async (item: News): Promise<Recipient[]> => {
        const { event, project, episode } = item;
        if (event === 'agent.online') return told.get(episode?.seq ?? null) ?? [];
        if (event === 'channel.broken') return otherChannels(tx, item);
        // A storm's agents mostly share their labels, so each set is matched once.
        const key = `${event} ${project} ${episode?.labels}`;
        const found =
          subscribers.get(key) ??
          subscribersOf(subscriptions, event, project, episode && fromJson(episode.labels));
        subscribers.set(key, found);
        return found;
      };

      const routed: RoutedDelivery[] = [];
      for (const item of news) {
        const { event, episode, notice, createdAt, audience } = item;
        const recipients = (await recipientsOf(item)).filter(
          ({ channelId }) => !audience || audience === audienceOf.get(channelId),
        );
        if (episode && event === 'agent.offline') told.set(episode.seq, recipients);
        for (const recipient of recipients) {
          const { project, channelId } = recipient;
          const about = episode
            ? {
                severity: recipient.severity,
                episodeSeq: episode.seq,
                incidentSeq: episode.incidentSeq,
                agentId: episode.agentId,
              }
            : { severity: 'warning' as const, notice };
          routed.push({ recipient, delivery: { project, channelId, event, createdAt, ...about } });
        }
      }
      await queueDeliveries(tx, pluck(routed, 'delivery'));
      await countIntoThreads(tx, routed, steady);
    },
  };
}
