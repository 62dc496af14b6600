import type { Expression, SelectQueryBuilder, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import type { Schema } from '../../db/schema.js';
import { linkTo } from '../../delivery/messages/dashboard-url.js';
import type { Composing, Draft } from '../../delivery/messages/draft.js';
import { draftOf } from '../../delivery/messages/draft.js';
import { fullDetailOf } from '../../detection/episodes/episodes.js';
import { distinct, pluck } from '../../support/collections.js';
import { MINUTE } from '../../support/time.js';
import type { OutageTable } from '../tables.js';
import type { Missed } from '../wording/catch-up.js';
import { catchUpWords } from '../wording/catch-up.js';
import type { Failure } from '../wording/failures.js';
import { failuresThatFit } from '../wording/failures.js';
import type { Sample } from '../wording/phrases.js';
import { SAMPLE_NAMES } from '../wording/phrases.js';
import { isDownAgain, isFailureFrom, isWaitingAmong } from './members.js';
import { LONGEST_NAMING_MS } from './update-timing.js';

const MAX_FAILURES_READ = 500;

/** For a query on threads: all that it was to tell of ended before its first message. */
export const isMissed = sql<boolean>`(state = 'new' and "firingCount" = 0)`;

type Outages = SelectQueryBuilder<Schema & { outage: OutageTable }, 'outage', object>;

function selectOutages(db: Queries, wanted: Expression<SqlBool>): Outages {
  const news = db.query
    .selectFrom('stillhere_deliveries')
    .select('episodeSeq')
    .where(wanted)
    .where('event', '!=', 'agent.online');
  const outages = db.query
    .selectFrom('stillhere_outage_episodes')
    .select('outageSeq')
    .where(db.engine.isAmong('episodeSeq', news));
  return db.query.selectFrom('stillhere_outages as outage').where(db.engine.isAmong('outage.seq', outages));
}

async function subjectsOf(outages: Outages): Promise<Sample> {
  const rows = await outages
    .select(['name', sql<number>`count(*) over ()`.as('count')])
    .groupBy(['agentKey', 'poolKey', 'name'])
    .orderBy(sql`min(outage.seq)`)
    .limit(SAMPLE_NAMES)
    .execute();
  return { names: pluck(rows, 'name'), count: rows[0]?.count ?? 0 };
}

/** The distinct failures that fit in one message, how many do not, and the first delivery of those. */
async function readFailures(
  db: Queries,
  waiting: Expression<SqlBool>,
): Promise<{ failures: Failure[]; more: number; cutAt: number | undefined }> {
  const news = db.query
    .selectFrom('stillhere_deliveries')
    .select(['seq', 'episodeSeq'])
    .where(waiting)
    .where('event', '!=', 'agent.online');
  const rows = await db.query
    .selectFrom(news.as('news'))
    .innerJoin('agent_offline_alerts as episode', 'episode.seq', 'news.episodeSeq')
    .select(['agentName', 'detail', 'laterDetails'])
    .select([sql<number>`min(news.seq)`.as('first'), sql<number>`count(*) over ()`.as('count')])
    .where('reason', '=', 'failure')
    .groupBy(['agentName', 'detail', 'laterDetails'])
    .orderBy('first')
    .limit(MAX_FAILURES_READ)
    .execute();
  const all = rows.map((row) => ({ name: row.agentName, detail: fullDetailOf(row) }));
  const failures = failuresThatFit(all.slice(0, MAX_FAILURES_READ - 1));
  return { failures, more: (rows[0]?.count ?? 0) - failures.length, cutAt: rows[failures.length]?.first };
}

async function readMissed(
  db: Queries,
  carried: Expression<SqlBool>,
): Promise<Omit<Missed, 'failures' | 'moreFailures' | 'hasSequel'>> {
  const outages = selectOutages(db, carried);
  const counts = await outages
    .select([
      'reason',
      countIf().as('outages'),
      sql<number>`min(since)`.as('from'),
      sql<number>`max("endedAt")`.as('to'),
    ])
    .groupBy('reason')
    .orderBy('reason')
    .execute();
  const parts: Missed['parts'] = [];
  for (const part of counts)
    parts.push({ ...part, subjects: await subjectsOf(outages.where('reason', '=', part.reason)) });
  return {
    parts,
    downAgain: await subjectsOf(outages.where(isDownAgain)),
    unconfirmed: await subjectsOf(outages.where('isUnconfirmed', '=', 1)),
    removed: await subjectsOf(outages.where('endReason', '=', 'unregistered')),
    from: Math.min(...pluck(counts, 'from')),
    to: Math.max(...pluck(counts, 'to')),
  };
}

/** One message for all the channel's threads that ended before they could be told. Failures that do not fit follow later. */
export async function draftCatchUp(composing: Composing): Promise<Draft | undefined> {
  const { tx, channel, steady, publicUrl } = composing;
  const threads = await tx.query
    .selectFrom('stillhere_threads')
    .select(['seq', 'severity', 'sentAt'])
    .where('channelId', '=', channel.id)
    .where('dueAt', '<=', steady)
    .where(isMissed)
    .execute();
  if (threads.length === 0) return undefined;
  const seqs = pluck(threads, 'seq');
  const waiting = isWaitingAmong(tx, seqs);
  const { failures, more, cutAt } = await readFailures(tx, waiting);
  const hasSequel =
    cutAt !== undefined && threads.every(({ sentAt }) => steady - (sentAt ?? steady) < LONGEST_NAMING_MS);
  const isLeft = hasSequel ? isFailureFrom(cutAt) : sql<boolean>`false`;
  const members = sql<boolean>`${waiting} and not (${isLeft})`;
  const deliveries = tx.query.selectFrom('stillhere_deliveries');
  const left = await deliveries.select('threadSeq').distinct().where(waiting).where(isLeft).execute();
  const update = tx.query.updateTable('stillhere_threads');
  const oldest = await deliveries
    .selectAll()
    .where(members)
    .where('event', '!=', 'agent.online')
    .orderBy('seq')
    .limit(1)
    .executeTakeFirst();
  // A thread that a silence has emptied has nothing to tell, and keeps its key for when that ends.
  const told = await deliveries.select('threadSeq').distinct().where(members).execute();
  await update.set({ dueAt: null, waitingSince: null }).where(tx.engine.isAnyOf('seq', seqs)).execute();
  if (!oldest) return undefined;
  await update
    .set({ state: 'closed', remindAt: null })
    .where(tx.engine.isAnyOf('seq', distinct(pluck(told, 'threadSeq'))))
    .execute();
  await update
    .set({ state: 'new', dueAt: steady + MINUTE, sentAt: sql`coalesce("sentAt", ${steady})` })
    .where(tx.engine.isAnyOf('seq', distinct(pluck(left, 'threadSeq'))))
    .execute();
  const words = catchUpWords({ ...(await readMissed(tx, members)), failures, moreFailures: more, hasSequel });
  const severity = threads.some((thread) => thread.severity !== 'info') ? 'warning' : 'info';
  const url = linkTo(publicUrl, channel.project, 'incidents');
  return {
    message: { ...draftOf(composing, oldest).message, ...words, event: 'agent.catch_up', severity, url },
    members,
  };
}
