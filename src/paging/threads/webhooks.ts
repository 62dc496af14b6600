import type { Insertable } from 'kysely';
import type { Transaction } from '../../db/database.js';
import { queueDeliveries } from '../../delivery/deliveries.js';
import type { DeliveryRow } from '../../delivery/messages/draft.js';
import type { DeliveryTable } from '../../delivery/tables.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { distinct, groupBy, remember } from '../../support/collections.js';
import type { OutageRow } from '../outages/outage.js';
import type { Step } from '../outages/review.js';
import type { Notification } from './audience.js';

/** A webhook hears of each episode once, and an end goes to exactly those that heard of its opening. */
export async function tellWebhooks(tx: Transaction, audience: Map<Step, Notification[]>): Promise<void> {
  const isWanted = ({ subscriber, role }: Notification): boolean =>
    subscriber.audience === 'machines' && role === 'told';
  const episodeSeqs = [...audience].flatMap(([step, notifications]) => [
    ...(step.news === 'ended' ? [step.episode.seq] : []),
    ...notifications.filter(isWanted).map(({ episode }) => episode.seq),
  ]);
  if (episodeSeqs.length === 0) return;
  const openings = await tx.query
    .selectFrom('stillhere_deliveries')
    .select(['episodeSeq', 'channelId', 'severity'])
    .where(tx.engine.isAnyOf('episodeSeq', distinct(episodeSeqs)))
    .where('event', '=', 'agent.offline')
    .where('threadSeq', 'is', null)
    .execute();
  const told = groupBy(openings, ({ episodeSeq }) => episodeSeq);
  const deliveries: Insertable<DeliveryTable>[] = [];
  const about = (
    { project, seq, agentId }: EpisodeRow,
    { incidentSeq }: OutageRow,
  ): Pick<DeliveryRow, 'project' | 'episodeSeq' | 'agentId' | 'incidentSeq'> => ({
    project,
    episodeSeq: seq,
    agentId,
    incidentSeq,
  });
  for (const [step, notifications] of audience) {
    for (const { outage, episode, subscriber, at } of notifications.filter(isWanted)) {
      const { channelId, severity } = subscriber;
      const channels = remember(told, episode.seq, () => []);
      if (channels.some((each) => each.channelId === channelId)) continue;
      channels.push({ episodeSeq: episode.seq, channelId, severity });
      deliveries.push({
        ...about(episode, outage),
        channelId,
        severity,
        event: 'agent.offline',
        createdAt: at,
      });
    }
    const { outage, episode, news } = step;
    for (const { channelId, severity } of news === 'ended' ? (told.get(episode.seq) ?? []) : [])
      deliveries.push({
        ...about(episode, outage),
        channelId,
        severity,
        event: 'agent.online',
        createdAt: episode.endedAt ?? episode.openedAt,
      });
  }
  await queueDeliveries(tx, deliveries);
}
