import type { Insertable } from 'kysely';
import type { Transaction } from '../../db/database.js';
import { markOver, queueDeliveries } from '../../delivery/deliveries.js';
import type { DeliveryRow } from '../../delivery/messages/draft.js';
import type { DeliveryTable, Severity } from '../../delivery/tables.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { distinct, pluck, remember } from '../../support/collections.js';
import type { OutageRow } from '../outages/outage.js';
import type { Step } from '../outages/review.js';
import { isMoreSevere } from '../subscriptions.js';
import type { Notification } from './audience.js';

/** A webhook hears of each episode once, and again when an unconfirmed one is confirmed. An end goes to exactly those that heard of its opening. */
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
    .select(['seq', 'episodeSeq', 'channelId', 'severity', 'deliveredAt'])
    .where(tx.engine.isAnyOf('episodeSeq', distinct(episodeSeqs)))
    .where('event', '=', 'agent.offline')
    .where('threadSeq', 'is', null)
    .execute();
  /** By episode and channel, the severity of the latest opening. */
  const told = new Map<number | null, Map<string, Severity>>();
  const toldOf = (episodeSeq: number | null): Map<string, Severity> =>
    remember(told, episodeSeq, () => new Map());
  for (const { episodeSeq, channelId, severity } of openings.toSorted((a, b) => a.seq - b.seq))
    toldOf(episodeSeq).set(channelId, severity);
  const ended = new Set<number | null>(
    [...audience.keys()].flatMap(({ news, episode }) => (news === 'ended' ? episode.seq : [])),
  );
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
      const before = toldOf(episode.seq).get(channelId);
      if (before && !(episode.doubt !== null && isMoreSevere(severity, before))) continue;
      toldOf(episode.seq).set(channelId, severity);
      deliveries.push({
        ...about(episode, outage),
        channelId,
        severity,
        event: 'agent.offline',
        isLive: Number(!ended.has(episode.seq)),
        createdAt: at,
      });
    }
    const { outage, episode, news } = step;
    for (const [channelId, severity] of news === 'ended' ? toldOf(episode.seq) : [])
      deliveries.push({
        ...about(episode, outage),
        channelId,
        severity,
        event: 'agent.online',
        createdAt: episode.endedAt ?? episode.openedAt,
      });
  }
  const outdated = openings.filter(
    ({ episodeSeq, deliveredAt }) => deliveredAt === null && ended.has(episodeSeq),
  );
  await markOver(tx, pluck(outdated, 'seq'));
  await queueDeliveries(tx, deliveries);
}
