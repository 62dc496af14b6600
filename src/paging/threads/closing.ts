import type { Expression, RawBuilder } from 'kysely';
import { sql } from 'kysely';
import type { AuditedTransaction, Queries, Transaction } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import { fromJson, toJson } from '../../db/json.js';
import { interrupt } from '../../db/outbox.js';
import type { ChannelRow } from '../../delivery/channel-store.js';
import {
  Channel,
  ChannelChanges,
  channelStore,
  deleteChannels,
  typeOf,
  updateChannels,
} from '../../delivery/channel-store.js';
import type { Closing } from '../../delivery/closing.js';
import { isSameDestination, queueClosings, withdrawClosings } from '../../delivery/closing.js';
import { forgetDeliveries } from '../../delivery/deliveries.js';
import type { Message, Thread } from '../../delivery/messages/message.js';
import type { Severity } from '../../delivery/tables.js';
import { indexBy, pluck, zip } from '../../support/collections.js';
import { Keyring } from '../../support/keyring.js';
import { toIso } from '../../support/time.js';
import { noticesOpenAt } from '../notices.js';
import { reviewAgain } from '../outages/store.js';
import { formatSample, SAMPLE_NAMES } from '../wording/phrases.js';
import { handOver } from './hand-over.js';
import type { ThreadRow } from './members.js';

const EVENT = 'channel.closed';

/** For a query on `message`. */
const mayHaveArrived = sql`(message."deliveredAt" is not null or message.unanswered > 0)`;

function hasMessage(condition: Expression<unknown>): RawBuilder<boolean> {
  return isFound(sql`stillhere_messages as message where message."threadSeq" = thread.seq and ${condition}`);
}

/** The threads whose opening may have arrived at the channel, and whose end has not. */
function readOpenThreads(db: Queries, channelId: string): Promise<(ThreadRow & { openedAt: number })[]> {
  return db.query
    .selectFrom('stillhere_threads as thread')
    .innerJoin('stillhere_incidents as incident', 'incident.seq', 'thread.incidentSeq')
    .selectAll('thread')
    .select('incident.openedAt')
    .where('channelId', '=', channelId)
    .where(sql<boolean>`(state = 'open' or ${hasMessage(sql`message."deliveredAt" is null`)})`)
    .where(hasMessage(mayHaveArrived))
    .orderBy('thread.seq')
    .execute();
}

/** Messages in no thread, such as catch-ups, which a pager may have opened and has not resolved. */
async function readUnresolved(db: Queries, channel: ChannelRow): Promise<Omit<Thread, 'position'>[]> {
  if (!typeOf(channel).holdsIncidents) return [];
  const rows = await db.query
    .selectFrom('stillhere_messages')
    .select('content')
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('unanswered', '>', 0)
    .execute();
  return rows
    .flatMap(({ content }) => (content ? fromJson<Message>(content) : []))
    .filter(({ thread }) => thread === null)
    .map(({ key, title, timestamp }) => ({ key, subject: title, startedAt: timestamp, labels: {} }));
}

function closingOf(title: string, severity: Severity, subjects: string[], thread?: Thread): Closing {
  const sample = { names: subjects.slice(0, SAMPLE_NAMES), count: subjects.length };
  const text = `This does not mean that anything is back. No more will be said here of: ${formatSample(sample)}.`;
  return { event: EVENT, severity, notice: toJson({ title, text, data: {}, thread }) };
}

/** The keys of the incidents that other channels have open at the same pager, and will resolve when they end. */
async function sharedKeys(tx: Transaction, keyring: Keyring, channel: ChannelRow): Promise<Set<string>> {
  const twins = (await channelStore.all(tx, channel.project)).filter(
    (other) => other.id !== channel.id && isSameDestination(keyring, other, channel),
  );
  const threads = await tx.query
    .selectFrom('stillhere_threads')
    .select('key')
    .where(tx.engine.isAnyOf('channelId', pluck(twins, 'id')))
    .where('state', '=', 'open')
    .execute();
  return new Set(pluck(threads, 'key'));
}

async function closeForPeople(
  tx: Transaction,
  keyring: Keyring,
  channel: ChannelRow,
  title: string,
): Promise<void> {
  const rows = await readOpenThreads(tx, channel.id);
  const shared = await sharedKeys(tx, keyring, channel);
  const open: { severity: Severity; thread: Omit<Thread, 'position'> }[] = [
    ...rows
      .filter(({ key }) => !shared.has(key))
      .map(({ key, subject, severity, openedAt }) => ({
        severity,
        thread: { key, subject: subject ?? '', startedAt: toIso(openedAt), labels: {} },
      })),
    ...[...(await noticesOpenAt(tx, channel.id)), ...(await readUnresolved(tx, channel))].map((thread) => ({
      severity: 'warning' as const,
      thread,
    })),
  ];
  const subjects = open.map(({ thread }) => thread.subject);
  const closings = typeOf(channel).holdsIncidents
    ? open.map(({ severity, thread }) =>
        closingOf(title, severity, [thread.subject], { ...thread, position: 'last' }),
      )
    : [closingOf(title, 'warning', subjects)];
  if (open.length > 0) await queueClosings(tx, channel, closings);
  await handOver(tx, pluck(rows, 'seq'));
}

/** An episode that has ended gets its end, and any other is listed as closed. So is each notice. */
async function closeForMachines(tx: Transaction, channel: ChannelRow, title: string): Promise<number[]> {
  const rows = await tx.query
    .selectFrom('stillhere_deliveries as opening')
    .innerJoin('stillhere_messages as message', 'message.seq', 'opening.messageSeq')
    .innerJoin('agent_offline_alerts as episode', 'episode.seq', 'opening.episodeSeq')
    .select(['episode.seq', 'episode.agentId', 'episode.endedAt', 'opening.severity'])
    .where('opening.project', '=', channel.project)
    .where('opening.channelId', '=', channel.id)
    .where('opening.event', '=', 'agent.offline')
    .where(
      sql<boolean>`${mayHaveArrived} and not ${isFound(sql`stillhere_deliveries where "episodeSeq" = episode.seq
        and "channelId" = ${channel.id} and event = 'agent.online' and "deliveredAt" is not null`)}`,
    )
    .orderBy('opening.seq')
    .execute();
  const episodes = [...indexBy(rows, ({ seq }) => seq).values()];
  const notices = await noticesOpenAt(tx, channel.id);
  await queueClosings(tx, channel, [
    ...episodes.map(({ seq, agentId, endedAt, severity }) => ({
      event: endedAt === null ? EVENT : 'agent.online',
      episodeSeq: seq,
      agentId,
      severity,
    })),
    ...notices.map(({ subject }) => closingOf(title, 'warning', [subject])),
  ]);
  return pluck(
    episodes.filter(({ endedAt }) => endedAt === null),
    'seq',
  );
}

/** Closes what is open where the channel has been sending, and forgets that it was told of what is still down. */
async function closeOpenWork(
  tx: Transaction,
  keyring: Keyring,
  channel: ChannelRow,
  what: string,
): Promise<void> {
  await interrupt(tx, 'subscriptions');
  const title = `The channel ${channel.name} ${what}`;
  if (typeOf(channel).audience === 'people') return closeForPeople(tx, keyring, channel, title);
  const episodeSeqs = await closeForMachines(tx, channel, title);
  await forgetDeliveries(
    tx,
    sql`"channelId" = ${channel.id} and ${tx.engine.isAnyOf('episodeSeq', episodeSeqs)}`,
  );
}

/** Their subscriptions and deliveries go with them. */
export async function removeChannels(tx: AuditedTransaction, keyring: Keyring, ids: string[]): Promise<void> {
  // One at a time, so that the last of several channels on one pager closes what they shared.
  for (const channel of await channelStore.lock(tx, ids)) {
    await closeOpenWork(tx, keyring, channel, 'was removed');
    await deleteChannels(tx, [channel.id]);
  }
}

/** A channel that now sends elsewhere is told there of what is still down. */
export async function editChannels(
  tx: AuditedTransaction,
  keyring: Keyring,
  changes: (ChannelChanges & { id: string })[],
): Promise<Channel[]> {
  const ids = pluck(changes, 'id');
  const before = await channelStore.lock(tx, ids);
  const channels = await updateChannels(tx, keyring, changes);
  const moved = zip(before, await channelStore.lock(tx, ids)).filter(
    ([old, now]) => !isSameDestination(keyring, old, now),
  );
  for (const [old, now] of moved) {
    await withdrawClosings(tx, keyring, now);
    await closeOpenWork(tx, keyring, old, 'now sends elsewhere');
  }
  if (moved.length > 0) await reviewAgain(tx, sql`project = ${tx.project}`);
  return channels;
}
