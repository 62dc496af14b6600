import type { RawBuilder, Updateable } from 'kysely';
import { sql } from 'kysely';
import type { Labels } from '../../agents/labels.js';
import type { Queries, Transaction } from '../../db/database.js';
import { Database } from '../../db/database.js';
import { fromJson } from '../../db/json.js';
import { lockConsumer } from '../../db/outbox.js';
import { typeOf } from '../../delivery/channel-store.js';
import { creditToLastMessage } from '../../delivery/deliveries.js';
import { linkTo } from '../../delivery/messages/dashboard-url.js';
import type { Composing, Draft, Drafter } from '../../delivery/messages/draft.js';
import { awaitsItsNotice, draftOf } from '../../delivery/messages/draft.js';
import type { Thread, Words } from '../../delivery/messages/message.js';
import type { ChannelRef } from '../../delivery/queue.js';
import { sumOf } from '../../support/collections.js';
import { digestOf } from '../../support/digest.js';
import { SECOND, toIso } from '../../support/time.js';
import type { Moment } from '../../time/steady-time.js';
import { readMoment } from '../../time/steady-time.js';
import type { WatchClock } from '../../time/watched-time.js';
import { beatIntervalOf } from '../incidents/clusters.js';
import type { IncidentRow } from '../incidents/incidents.js';
import { forTitle, incidentBySeq, mayAwaitMore } from '../incidents/incidents.js';
import { RECONSIDER_MS } from '../incidents/ledger.js';
import { readSettingsOf } from '../settings.js';
import type { ThreadTable } from '../tables.js';
import { partOf } from '../wording/lines.js';
import { firstWords, lastWords, pastFailureWords, updateWords, withDoubt } from '../wording/messages.js';
import { draftBatch } from './batches.js';
import { draftCatchUp, isMissed } from './catch-up.js';
import type { ThreadRow } from './members.js';
import { hasNews, isFailureFrom, isSilenced, isTold, isWaitingIn, selectMembers } from './members.js';
import { withdrawOutdated } from './outdated.js';
import type { Outlook } from './outlook.js';
import { lessReturned, NO_OUTLOOK, readOutlook } from './outlook.js';
import type { Story } from './story.js';
import { readStory } from './story.js';
import { LONGEST_NAMING_MS, namingDueAt, updateDueAt } from './update-timing.js';

const THREADS_PER_ROUND = 20;
/** The longest that a last message waits for held agents to come back too, so that it names only those that will not. */
const LONGEST_LINGER_MS = 30 * SECOND;

type Position = Thread['position'];

const WORDS: Record<Position, (story: Story, outlook: Outlook, moment: Moment) => Words> = {
  first: (story, outlook) => withDoubt(firstWords(story, outlook), story),
  update: (story, outlook) => withDoubt(updateWords(story, outlook), story),
  last: (story, _outlook, moment) => lastWords(story, moment),
};

/** A thread's next message waits for the one before it. */
function awaitsEarlierMessage(threadSeq: string): RawBuilder<boolean> {
  return sql<boolean>`exists (select 1 from stillhere_messages as earlier
    where earlier."threadSeq" = ${sql.ref(threadSeq)} and earlier."deliveredAt" is null)`;
}

function readDueThreads(db: Queries, channelId: string, steady: number): Promise<ThreadRow[]> {
  return (
    db.query
      .selectFrom('stillhere_threads as thread')
      .selectAll()
      .where('channelId', '=', channelId)
      .where('dueAt', '<=', steady)
      .where((eb) => eb.not(awaitsEarlierMessage('thread.seq')))
      .where((eb) => eb.not(isMissed))
      // New pages go first, then news of what is still down, and then ends.
      .orderBy(sql`state = 'new'`, 'desc')
      .orderBy(sql`"firingCount" > 0`, 'desc')
      .orderBy('seq')
      .limit(THREADS_PER_ROUND)
      .execute()
  );
}

async function updateThread(
  tx: Transaction,
  { seq }: ThreadRow,
  changes: Updateable<ThreadTable>,
): Promise<void> {
  await tx.query.updateTable('stillhere_threads').set(changes).where('seq', '=', seq).execute();
}

/** The thread's next message, or the time to look at it again. */
function nextStep(thread: ThreadRow, { awaited }: Outlook, steady: number): Position | number {
  if (thread.state === 'new') return 'first';
  // Resolving while others are about to be confirmed would open a second incident for them.
  if (thread.firingCount === 0) return awaited > 0 ? steady + RECONSIDER_MS : 'last';
  if (steady < updateDueAt(thread, false)) return updateDueAt(thread, false);
  return steady < updateDueAt(thread, awaited > 0) ? steady + RECONSIDER_MS : 'update';
}

/** Whether a silence covers all that is still down in the thread, or all that an update would be about. */
async function isAllSilenced(db: Queries, { seq }: ThreadRow): Promise<boolean> {
  const loud = selectMembers(db, seq)
    .select('member.outageSeq')
    .where(isTold)
    .where(sql<boolean>`not ${isSilenced}`)
    .limit(1);
  const open = await loud.where(sql<boolean>`outage.state || '' <> 'resolved'`).executeTakeFirst();
  return (
    !open ||
    !(await loud.where(hasNews(seq, ['agent.offline', 'agent.online', 'job.failed'])).executeTakeFirst())
  );
}

function isLingering(
  { parts, endedAt }: Story,
  thread: ThreadRow,
  incident: IncidentRow,
  { now, steady }: Moment,
): boolean {
  const lingerMs = Math.min(beatIntervalOf(incident.timeoutMs), LONGEST_LINGER_MS);
  return (
    parts.some(({ down }) => down.count > 0) && now < endedAt + lingerMs && steady < thread.newsAt + lingerMs
  );
}

/** The time until the service has had the thread's incident for long enough to have told anyone of it. */
async function untilNoticed(
  { tx, channel: { minOpenMs }, now }: Composing,
  { seq }: ThreadRow,
): Promise<number> {
  if (minOpenMs === 0) return 0;
  const first = await tx.query
    .selectFrom('stillhere_messages')
    .select('deliveredAt')
    .where('threadSeq', '=', seq)
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  const openMs = now - (first?.deliveredAt ?? 0);
  // It is negative after a step back of the clock.
  return openMs < 0 ? 0 : minOpenMs - openMs;
}

/** Whether an update may name more failures before the end. A silence stops it, as it does any update. */
async function mayNameMore(
  db: Queries,
  { moreFailures, endedAt, lead }: Story,
  now: number,
): Promise<boolean> {
  if (moreFailures === 0 || now >= endedAt + LONGEST_NAMING_MS) return false;
  return !(await readSettingsOf(db, lead.project, now)).isSilenced(fromJson(lead.labels));
}

function threadOf(
  { key }: ThreadRow,
  incident: IncidentRow,
  position: Position,
  subject: string,
  labels: Labels,
): Thread {
  return { key, position, subject, startedAt: toIso(incident.openedAt), labels };
}

/** The message that opens a thread carries no end, and a failure waits for the message that names it. */
function carriedBy(
  position: Position,
  { seq }: ThreadRow,
  { failures, moreFailures }: Story,
): RawBuilder<boolean> {
  const isUnnamed = isFailureFrom((failures.at(-1)?.seq ?? 0) + 1);
  return sql`${isWaitingIn(seq)} and ${position === 'first' ? sql`event <> 'agent.online'` : sql`true`}
    and not (${moreFailures > 0 && position !== 'last' ? isUnnamed : sql`false`})`;
}

/** The thread's next message, or when to look at it again. Null means when it next has news. */
async function draftThread(
  composing: Composing,
  thread: ThreadRow,
  outlook: Outlook,
): Promise<Draft | number | null> {
  const { tx, now, steady, publicUrl } = composing;
  const step = nextStep(thread, outlook, steady);
  if (typeof step === 'number') return step;
  const waiting = tx.query.selectFrom('stillhere_deliveries').selectAll().orderBy('seq').limit(1);
  const oldest = await waiting.where(isWaitingIn(thread.seq)).executeTakeFirst();
  if (!oldest) return null;
  const unnoticedMs = step === 'last' ? await untilNoticed(composing, thread) : 0;
  if (unnoticedMs > 0) return steady + unnoticedMs;
  // Only a thread that was restarted at a new address can be silenced before its first message.
  if (step !== 'last' && (await isAllSilenced(tx, thread))) return steady + RECONSIDER_MS;
  const incident = await incidentBySeq(tx, thread.incidentSeq);
  const story = await readStory(tx, thread, incident, outlook);
  if (!story) return null;
  // The lead is one that has ended only if all have. Routing is about to say so, as when both wait for a restart.
  if (story.lead.state === 'firing' && story.episode.endedAt !== null) return steady + SECOND;
  if (step === 'last' && isLingering(story, thread, incident, composing)) return steady + SECOND;
  const isNaming = step === 'last' && (await mayNameMore(tx, story, now));
  if (isNaming && steady < namingDueAt(thread)) return namingDueAt(thread);

  const position = isNaming ? 'update' : step;
  const current = lessReturned(outlook, partOf(story, 'silence')?.down.count ?? 0);
  const { title, lines } = isNaming ? pastFailureWords(story) : WORDS[step](story, current, composing);
  const subject = thread.subject ?? title;
  const members = carriedBy(position, thread, story);
  const hasMore =
    (await waiting
      .where(isWaitingIn(thread.seq))
      .where(sql<boolean>`not (${members})`)
      .executeTakeFirst()) !== undefined;
  const said = digestOf([title, lines]);
  // The last message counted these in their grace, so it has told all that there is to tell of them.
  if (position === 'update' && said === thread.lastWords) {
    await creditToLastMessage(tx, thread.seq, members);
    await updateThread(tx, thread, { waitingSince: null });
    return hasMore ? steady : null;
  }
  await updateThread(tx, thread, {
    lastWords: said,
    state: position === 'last' ? 'closed' : 'open',
    messages: thread.messages + 1,
    subject,
    sentAt: steady,
    countedAt: now,
    dueAt: hasMore ? steady : null,
    waitingSince: hasMore ? steady : null,
  });
  const isLone = sumOf(story.parts, 'total') === 1 && outlook.silent + outlook.behind <= 1;
  const message = {
    ...draftOf(composing, oldest).message,
    event: position === 'last' ? 'agent.online' : 'agent.offline',
    severity: thread.severity,
    title,
    lines,
    url: linkTo(
      publicUrl,
      incident.project,
      ...(isLone ? ['episodes', story.episode.id] : ['incidents', incident.id]),
    ),
    thread: threadOf(
      thread,
      incident,
      position,
      subject,
      isLone ? fromJson(story.lead.labels) : story.labels,
    ),
    data: {},
  };
  return { message, members, threadSeq: thread.seq };
}

/** A reminder goes in its incident's thread, so that a pager does not take it for a new outage. */
async function draftNotice(composing: Composing): Promise<Draft | undefined> {
  const { tx, channel, publicUrl } = composing;
  const notice = await tx.query
    .selectFrom('stillhere_deliveries as delivery')
    .selectAll()
    .where('channelId', '=', channel.id)
    .where('deliveredAt', 'is', null)
    .where('episodeSeq', 'is', null)
    .where('messageSeq', 'is', null)
    .where((eb) => eb.not(awaitsEarlierMessage('delivery.threadSeq')))
    .where((eb) => eb.not(awaitsItsNotice))
    // The last message of a thread takes its unsent reminder along.
    .where(
      sql<boolean>`not exists (select 1 from stillhere_threads where seq = delivery."threadSeq" and "firingCount" = 0)`,
    )
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  if (!notice) return undefined;
  const draft = draftOf(composing, notice);
  if (notice.threadSeq === null) return draft;
  const row = await tx.query
    .selectFrom('stillhere_threads')
    .selectAll()
    .where('seq', '=', notice.threadSeq)
    .executeTakeFirstOrThrow();
  const incident = await incidentBySeq(tx, row.incidentSeq);
  const url = linkTo(publicUrl, incident.project, 'incidents', incident.id);
  const labels = forTitle(fromJson(row.labels ?? incident.labels));
  const thread = threadOf(row, incident, 'update', row.subject ?? draft.message.title, labels);
  return { ...draft, message: { ...draft.message, url, thread }, threadSeq: row.seq };
}

/** The due threads up to the first that has something to say, each with its outlook. */
async function lookAhead(
  db: Queries,
  watchClock: WatchClock,
  channelId: string,
  steady: number,
): Promise<Map<number, Outlook>> {
  const outlooks = new Map<number, Outlook>();
  for (const thread of await readDueThreads(db, channelId, steady)) {
    outlooks.set(thread.seq, NO_OUTLOOK);
    if (typeof nextStep(thread, NO_OUTLOOK, steady) === 'number') continue;
    const incident = await incidentBySeq(db, thread.incidentSeq);
    if (thread.state === 'new' ? incident.size > 1 : mayAwaitMore(incident, steady)) {
      const watched = await watchClock.confirmed(db);
      const settings = await readSettingsOf(db, incident.project, watched.now);
      outlooks.set(thread.seq, await readOutlook({ db, watched, settings }, thread, incident));
    }
    if (thread.state === 'new') break;
  }
  return outlooks;
}

/** For people: the next message about the oldest incident that has one due, or else the oldest notice, or else a catch-up. */
async function prepareForPeople(db: Database, watchClock: WatchClock, channelId: string): Promise<Drafter> {
  const before = await readMoment(db);
  await withdrawOutdated(db, channelId, before.steady);
  const outlooks = await lookAhead(db, watchClock, channelId, before.steady);
  return async (composing) => {
    const { tx, steady, isLiveOnly } = composing;
    // The lock keeps a thread, its outages and its deliveries in step while they are read.
    await lockConsumer(tx, 'subscriptions');
    for (const thread of await readDueThreads(tx, channelId, steady)) {
      if (isLiveOnly && thread.firingCount === 0) break;
      const outlook = outlooks.get(thread.seq);
      // A thread that has come due since the look ahead gets its turn in the next round.
      if (!outlook) tx.afterCommit('deliveriesReady');
      if (!outlook) continue;
      const next = await draftThread(composing, thread, outlook);
      if (next !== null && typeof next === 'object') return next;
      // A thread with nothing to say must not stand in the way of the channel's others.
      await updateThread(tx, thread, { dueAt: next });
    }
    return isLiveOnly ? undefined : ((await draftNotice(composing)) ?? draftCatchUp(composing));
  };
}

/** Does the slow reads for a channel's next message, outside any transaction, and gives what words it. */
export function prepareDraft(db: Database, watchClock: WatchClock, channel: ChannelRef): Promise<Drafter> {
  return typeOf(channel).audience === 'people'
    ? prepareForPeople(db, watchClock, channel.id)
    : Promise.resolve(draftBatch);
}
