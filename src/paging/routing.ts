import { type Insertable, type Selectable, sql } from 'kysely';
import { type Labels, matchesSelector } from '../agents/labels.js';
import { projectIds } from '../agents/projects.js';
import type { Transaction } from '../db/database.js';
import { fromJson } from '../db/json.js';
import type { Consumer, OutboxEntry } from '../db/outbox.js';
import { typeOf } from '../delivery/channel-store.js';
import { type DeliveryTable, SEVERITIES } from '../delivery/tables.js';
import type { EpisodeRow } from '../detection/episodes/episodes.js';
import { chunks, groupBy } from '../support/collections.js';
import type { Timelines } from '../time/watched-time.js';
import { ringBell } from './bell.js';
import { shareIncidents } from './flapping.js';
import { countEnds, groupEpisodes } from './incidents/grouping.js';
import { type News, newsOf } from './news.js';
import type { SubscriptionTable } from './tables.js';

type SubscriptionRow = Selectable<SubscriptionTable>;
type Recipient = Pick<SubscriptionRow, 'project' | 'channelId' | 'severity'> & Partial<SubscriptionRow>;
type Routed = { delivery: Insertable<DeliveryTable>; recipient: Recipient };

/** For each channel, the most severe subscription that matches, with the most frequent reminders of any. */
export function subscribersOf(
  subscriptions: SubscriptionRow[],
  event: string,
  project: string | null,
  labels?: Labels,
): SubscriptionRow[] {
  const matching = subscriptions.filter(
    (subscription) =>
      (project === null || subscription.project === project) &&
      fromJson(subscription.events).includes(event) &&
      (!labels || matchesSelector(labels, fromJson(subscription.selector))),
  );
  return [...groupBy(matching, ({ channelId }) => channelId).values()].map((ofChannel) =>
    ofChannel.reduce((a, b) => ({
      ...(SEVERITIES.indexOf(b.severity) < SEVERITIES.indexOf(a.severity) ? b : a),
      remindMs: (b.remindMs ?? Infinity) < (a.remindMs ?? Infinity) ? b.remindMs : a.remindMs,
    })),
  );
}

async function openingRecipients(
  tx: Transaction,
  ended: EpisodeRow[],
): Promise<Map<number | null, Recipient[]>> {
  const rows = await tx.query
    .selectFrom('stillhere_deliveries')
    .select(['episodeSeq', 'project', 'channelId', 'severity'])
    .where(
      tx.engine.isAnyOf(
        'episodeSeq',
        ended.map(({ seq }) => seq),
      ),
    )
    .where('event', '=', 'agent.offline')
    .execute();
  return groupBy(rows, (row) => row.episodeSeq);
}

/** Nobody subscribes to this: a channel that cannot page is news for all the others. */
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

/** Counts the news into each channel's thread, and has the thread looked at. */
async function updateThreads(tx: Transaction, routed: Routed[], steady: number): Promise<void> {
  const inOrder = routed.toSorted((a, b) => (a.delivery.incidentSeq ?? 0) - (b.delivery.incidentSeq ?? 0));
  for (const news of groupBy(
    inOrder,
    ({ delivery }) => `${delivery.incidentSeq} ${delivery.channelId} ${delivery.severity}`,
  ).values()) {
    const { incidentSeq, channelId, severity } = news[0]?.delivery ?? {};
    if (!incidentSeq || !channelId || !severity) continue;
    const openings = news.filter(({ delivery }) => delivery.event === 'agent.offline');
    const { selector = '{}', remindMs = null } = openings[0]?.recipient ?? {};
    const [down, back] = [openings.length, news.length - openings.length];
    const remindAt = remindMs && steady + remindMs;
    await tx.query
      .insertInto('stillhere_threads')
      .values({
        incidentSeq,
        channelId,
        severity,
        selector,
        down,
        back,
        newsAt: steady,
        waitingSince: steady,
        dueAt: 0,
        remindMs,
        remindAt,
      })
      .onConflict((conflict) =>
        conflict.columns(['incidentSeq', 'channelId', 'severity']).doUpdateSet({
          down: sql`stillhere_threads.down + excluded.down`,
          back: sql`stillhere_threads.back + excluded.back`,
          newsAt: steady,
          waitingSince: sql`coalesce(stillhere_threads."waitingSince", excluded."waitingSince")`,
          dueAt: 0,
          remindMs: sql`coalesce(stillhere_threads."remindMs", excluded."remindMs")`,
          remindAt: sql`coalesce(stillhere_threads."remindAt", excluded."remindAt")`,
        }),
      )
      .execute();
  }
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
export function subscriptionRouter(timelines: Timelines): Consumer {
  return {
    name: 'subscriptions',
    async handle(tx, entries, { now, steady }) {
      const news = await newsOf(tx, entries, steady);
      const episodesOf = (wanted: string, from = news): EpisodeRow[] =>
        from.flatMap(({ event, episode }) => (event === wanted ? (episode ?? []) : []));
      const forPeople = news.filter(({ audience }) => audience !== 'machines');
      await groupEpisodes(tx, await timelines.confirmed(tx), episodesOf('agent.offline', forPeople));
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

      const routed: Routed[] = [];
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
      for (const chunk of chunks(routed, 500)) {
        await tx.query
          .insertInto('stillhere_deliveries')
          .values(chunk.map(({ delivery }) => delivery))
          .execute();
      }
      await updateThreads(tx, routed, steady);
    },
  };
}
