import { type RawBuilder, sql, type Updateable } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import { selectAgentKeys } from '../../agents/select.js';
import { fromJson } from '../../db/json.js';
import { isOfThread } from '../../delivery/deliveries.js';
import { linkTo } from '../../delivery/messages/dashboard-url.js';
import { type Composing, type DeliveryRow, type Draft, draftOf } from '../../delivery/messages/draft.js';
import type { Thread, Words } from '../../delivery/messages/message.js';
import type { Severity } from '../../delivery/tables.js';
import { toEpisode } from '../../detection/episodes/episodes.js';
import { toIso } from '../../support/time.js';
import type { WatchClock } from '../../time/watched-time.js';
import { type IncidentRow, incidentBySeq, tellingLabels } from '../incidents/incidents.js';
import { clusterOf } from '../incidents/placement.js';
import { countOf, countOffline } from '../incidents/silent-together.js';
import type { ThreadTable } from '../tables.js';
import { loneOutage, loneRecovery, stormOpening, stormRecovery, stormUpdate } from '../wording.js';
import { isMissing, lastEndedAt, namesOf, sampleOf, selectOpenings, type ThreadRow } from './facts.js';
import { RECONSIDER_MS, updateDueAt } from './update-timing.js';

const THREADS_PER_ROUND = 20;

type Drafting = Composing & { watchClock: WatchClock };

interface Step {
  position: Thread['position'];
  /** Agents that are silent with the incident and whose openings have not come yet. */
  expected: number;
}

/** A thread's next message waits for the one before it. */
function awaitsEarlierMessage(alias: string): RawBuilder<boolean> {
  return sql<boolean>`exists (select 1 from stillhere_messages as earlier
    where earlier."incidentSeq" = ${sql.ref(`${alias}.incidentSeq`)}
      and earlier."channelId" = ${sql.ref(`${alias}.channelId`)} and earlier."deliveredAt" is null)`;
}

async function updateThread(
  { tx }: Composing,
  thread: ThreadRow,
  changes: Updateable<ThreadTable>,
): Promise<void> {
  await tx.query.updateTable('stillhere_threads').set(changes).where(isOfThread(thread)).execute();
}

async function countExpected(
  { tx, watchClock, steady }: Drafting,
  thread: ThreadRow,
  incident: IncidentRow,
): Promise<number> {
  if (incident.size <= incident.episodeCount || incident.joinUntil < steady) return 0;
  const fleet = { db: tx, watched: await watchClock.confirmed(tx), project: incident.project };
  return countOffline(fleet, clusterOf(incident), {
    ...fromJson(incident.cause),
    ...fromJson(thread.selector),
  });
}

/** The thread's next message, or the time to look at it again. */
async function nextStep(
  composing: Drafting,
  thread: ThreadRow,
  incident: IncidentRow,
): Promise<Step | number> {
  const { steady } = composing;
  const allBack = thread.back === thread.down;
  if (thread.messages > 0 && !allBack && steady < updateDueAt(thread, false))
    return updateDueAt(thread, false);
  const expected = await countExpected(composing, thread, incident);
  if (thread.messages === 0) return { position: 'first', expected };
  // Resolving while others are about to be confirmed would open a second incident for them.
  if (allBack && expected === 0) return { position: 'last', expected };
  if (allBack || steady < updateDueAt(thread, expected > 0)) return steady + RECONSIDER_MS;
  return { position: 'update', expected };
}

async function wordsFor(
  { tx }: Composing,
  thread: ThreadRow,
  incident: IncidentRow,
  { position, expected }: Step,
): Promise<Words & { labels: Labels; loneId?: string }> {
  const openings = selectOpenings(tx, thread);
  const row = await openings
    .selectAll('episode')
    .select(lastEndedAt.as('lastEndedAt'))
    .orderBy('delivery.seq')
    .limit(1)
    .executeTakeFirstOrThrow();
  const first = toEpisode({ ...row, endedAt: row.lastEndedAt });
  if (thread.down + expected === 1) {
    return {
      ...(position === 'last' ? loneRecovery(first) : loneOutage(first)),
      labels: first.labels,
      loneId: first.id,
    };
  }
  const { down, back } = thread;
  // Only the cause is known to hold for agents that are not confirmed yet.
  const labels = expected > 0 ? fromJson(incident.cause) : tellingLabels(incident);
  const newlyDown = openings.where('delivery.messageSeq', 'is', null);
  const names = await namesOf(position === 'first' ? newlyDown : openings.where(isMissing));
  const storm = { first, labels, down, back, missing: { names, count: down - back } };
  if (position === 'update') return { ...stormUpdate(storm, await sampleOf(newlyDown)), labels };
  if (position === 'first') {
    const fleet = await countOf(selectAgentKeys(tx, incident.project, { labels: fromJson(thread.selector) }));
    return { ...stormOpening(storm, (await sampleOf(newlyDown)).count + expected, fleet), labels };
  }
  const { removed, endedAt } = await openings
    .select((eb) => [
      eb.fn.countAll<number>().filterWhere('episode.endReason', '=', 'unregistered').as('removed'),
      eb.fn.max(lastEndedAt).as('endedAt'),
    ])
    .executeTakeFirstOrThrow();
  return { ...stormRecovery(storm, removed, (endedAt ?? 0) - incident.silentFrom), labels };
}

function threadOf(
  incident: IncidentRow,
  severity: Severity,
  position: Thread['position'],
  subject: string,
  labels: Labels,
): Thread {
  return {
    key: severity === 'critical' ? incident.id : `${incident.id}_${severity}`,
    position,
    subject,
    startedAt: toIso(incident.openedAt),
    labels,
  };
}

async function draftStep(
  composing: Composing,
  thread: ThreadRow,
  incident: IncidentRow,
  step: Step,
): Promise<Draft | undefined> {
  const { tx, steady, publicUrl } = composing;
  const { position } = step;
  // The message that opens a thread carries only openings. Their ends follow in the next one.
  const members = sql<boolean>`${isOfThread(thread)}
    and "messageSeq" is null and ${position === 'first' ? sql`event = 'agent.offline'` : sql`true`}`;
  const oldest = await tx.query
    .selectFrom('stillhere_deliveries')
    .selectAll()
    .where(members)
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  if (!oldest) return undefined;
  const { title, lines, labels, loneId } = await wordsFor(composing, thread, incident, step);
  const subject = thread.subject ?? title;
  const endsWaiting = position === 'first' && thread.back > 0 && (await hasWaitingEnds(composing, thread));
  await updateThread(composing, thread, {
    messages: position === 'last' ? 0 : thread.messages + 1,
    subject,
    sentAt: steady,
    dueAt: endsWaiting ? steady : null,
    waitingSince: endsWaiting ? steady : null,
  });
  const page = loneId ? ['episodes', loneId] : ['incidents', incident.id];
  const message = {
    ...draftOf(composing, oldest).message,
    event: position === 'last' ? 'agent.online' : 'agent.offline',
    severity: thread.severity,
    title,
    lines,
    url: linkTo(publicUrl, incident.project, ...page),
    thread: threadOf(incident, thread.severity, position, subject, labels),
    data: {},
  };
  return { message, members, incidentSeq: incident.seq };
}

async function hasWaitingEnds({ tx }: Composing, thread: ThreadRow): Promise<boolean> {
  const end = await tx.query
    .selectFrom('stillhere_deliveries')
    .select('seq')
    .where(isOfThread(thread))
    .where('event', '=', 'agent.online')
    .where('messageSeq', 'is', null)
    .limit(1)
    .executeTakeFirst();
  return end !== undefined;
}

/** A reminder goes in its incident's thread, so that a pager does not take it for a new outage. */
async function draftNotice(composing: Composing, notice: DeliveryRow): Promise<Draft> {
  const draft = draftOf(composing, notice);
  if (notice.incidentSeq === null) return draft;
  const { tx, publicUrl } = composing;
  const incident = await incidentBySeq(tx, notice.incidentSeq);
  const { subject } = await tx.query
    .selectFrom('stillhere_threads')
    .select('subject')
    .where(isOfThread({ ...notice, incidentSeq: incident.seq }))
    .executeTakeFirstOrThrow();
  const url = linkTo(publicUrl, incident.project, 'incidents', incident.id);
  const thread = threadOf(
    incident,
    notice.severity,
    'update',
    subject ?? draft.message.title,
    tellingLabels(incident),
  );
  return { ...draft, message: { ...draft.message, url, thread }, incidentSeq: incident.seq };
}

/** For people: the next message about the oldest incident that has one due, or else the oldest notice. */
export async function draftForPeople(composing: Drafting): Promise<Draft | undefined> {
  const { tx, channel, steady } = composing;
  // The lock keeps a thread's counts and its deliveries in step while they are read.
  const threads = await tx.query
    .selectFrom('stillhere_threads as thread')
    .selectAll()
    .where('channelId', '=', channel.id)
    .where('dueAt', '<=', steady)
    .where((eb) => eb.not(awaitsEarlierMessage('thread')))
    .orderBy('incidentSeq')
    .limit(THREADS_PER_ROUND)
    .modifyEnd(tx.engine.lockRows)
    .execute();
  for (const thread of threads) {
    const incident = await incidentBySeq(tx, thread.incidentSeq);
    const step = await nextStep(composing, thread, incident);
    const draft = typeof step === 'number' ? undefined : await draftStep(composing, thread, incident, step);
    if (draft) return draft;
    // A thread with nothing to say must not stand in the way of the channel's others.
    await updateThread(composing, thread, { dueAt: typeof step === 'number' ? step : null });
  }
  const notice = await tx.query
    .selectFrom('stillhere_deliveries as notice')
    .selectAll()
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('episodeSeq', 'is', null)
    .where('messageSeq', 'is', null)
    .where((eb) => eb.not(awaitsEarlierMessage('notice')))
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  return notice && draftNotice(composing, notice);
}
