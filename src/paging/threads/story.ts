import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import { type Labels, matchesSelector } from '../../agents/labels.js';
import { hasLabels } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import { countIf } from '../../db/expressions.js';
import { fromJson } from '../../db/json.js';
import type { EpisodeRow } from '../../detection/episodes/episodes.js';
import { episodesBySeq, fullDetailOf } from '../../detection/episodes/episodes.js';
import type { PoolRow } from '../../detection/pools/members.js';
import { expectedOf } from '../../detection/pools/size.js';
import type { EpisodeReason } from '../../detection/tables.js';
import { distinct, pluck, single, sumOf } from '../../support/collections.js';
import { HOUR } from '../../support/time.js';
import type { HoldReason } from '../holds/hold.js';
import { isHeldBy } from '../holds/hold.js';
import type { IncidentRow } from '../incidents/incidents.js';
import { forTitle } from '../incidents/incidents.js';
import type { OutageRow } from '../outages/outage.js';
import { isUnresolved } from '../outages/store.js';
import { mildly } from '../subscriptions.js';
import type { Failure } from '../wording/failures.js';
import { failuresThatFit } from '../wording/failures.js';
import type { Sample } from '../wording/phrases.js';
import { NOBODY, SAMPLE_NAMES } from '../wording/phrases.js';
import type { Members, ThreadRow } from './members.js';
import {
  hasNews,
  isDown,
  isDownAgain,
  isSilenced,
  isTold,
  isWaitingIn,
  readLead,
  selectMembers,
} from './members.js';
import type { Outlook } from './outlook.js';

/** A thread's outages that have one reason. */
export interface Part {
  reason: EpisodeReason;
  total: number;
  /** Those that the channel is told of. The rest are held, and only counted. */
  told: number;
  down: Sample;
  settling: Sample;
  back: number;
  /** Of those, the agents that have had another outage since. A first message does not count them. */
  downAgain: Sample;
  removed: Sample;
  /** When the first and the last of them began. */
  from: number;
  to: number;
}

/** All that the next message of a thread may say about its own outages. */
export interface Story {
  parts: Part[];
  /** The outage that it would be named after, its latest episode, and its subject's episodes in the hour before. */
  lead: OutageRow;
  episode: EpisodeRow;
  recentEpisodes: number;
  /** How many are held by the lead, if that is a parent. */
  behind: number;
  /** Each with the state of its outage. */
  pools: (PoolRow & Pick<OutageRow, 'state'>)[];
  /** Failures that no message has named yet, and that fit in this one. */
  failures: (Failure & { seq: number })[];
  /** How many do not fit. */
  moreFailures: number;
  /** If the lead is a pool, its members that died before the incident and have not been replaced. */
  earlierDown: Sample;
  newlyDown: Sample;
  newlyBack: Sample;
  /** What held back those of its pages that are news. */
  releasedFrom: HoldReason[];
  /** Whether all that it is told of is in doubt. */
  isUnconfirmed: boolean;
  labels: Labels;
  silentFrom: number;
  /** When the first outage that it was told of began, and the last ended. */
  beganAt: number;
  endedAt: number;
}

const isBack = sql<boolean>`outage.state || '' = 'resolved' and outage."endReason" = 'heartbeat'`;

const STANDINGS = {
  down: isDown,
  settling: sql<boolean>`outage.state = 'settling'`,
  back: isBack,
  downAgain: sql<boolean>`${isBack} and ${isDownAgain}`,
  removed: sql<boolean>`outage.state || '' = 'resolved' and outage."endReason" = 'unregistered'`,
};

/** The standings whose outages a message may name. */
export type Named = Exclude<keyof typeof STANDINGS, 'back'>;

const MAX_FAILURES_READ = 500;
const MAX_POOLS_READ = 1000;

async function sampleOf(members: Members, count: number): Promise<Sample> {
  if (count === 0) return { names: [], count };
  return {
    names: pluck(
      await members.select('outage.name').orderBy('member.outageSeq').limit(SAMPLE_NAMES).execute(),
      'name',
    ),
    count,
  };
}

async function readFailures(
  db: Queries,
  threadSeq: number,
): Promise<Pick<Story, 'failures' | 'moreFailures'>> {
  const rows = await db.query
    .selectFrom('stillhere_deliveries as news')
    .innerJoin('agent_offline_alerts as episode', 'episode.seq', 'news.episodeSeq')
    .select(['news.seq', 'episode.agentName as name', 'episode.detail', 'episode.laterDetails'])
    .select(sql<number>`count(*) over ()`.as('count'))
    .where(isWaitingIn(threadSeq))
    .where('news.event', '!=', 'agent.online')
    .where('episode.reason', '=', 'failure')
    .orderBy('news.seq')
    .limit(MAX_FAILURES_READ)
    .execute();
  const failures = failuresThatFit(
    rows.map((row) => ({ seq: row.seq, name: row.name, detail: fullDetailOf(row) })),
  );
  return { failures, moreFailures: (rows[0]?.count ?? 0) - failures.length };
}

async function readEarlierDown(
  db: Queries,
  pool: PoolRow | undefined,
  { seq, silentFrom }: IncidentRow,
): Promise<Sample> {
  if (!pool || pool.registered > expectedOf(pool)) return NOBODY;
  const earlier = db.query
    .selectFrom('stillhere_outages')
    .where('project', '=', pool.project)
    .where(isUnresolved)
    .where(isHeldBy('pool'))
    .where(sql<boolean>`coalesce("incidentSeq", 0) <> ${seq} and since < ${silentFrom}`)
    .where(
      sql<boolean>`exists (select 1 from agents where key = stillhere_outages."agentKey" and ${hasLabels(fromJson(pool.selector))})`,
    );
  const rows = await earlier
    .select(['name', sql<number>`count(*) over ()`.as('count')])
    .orderBy('seq')
    .limit(SAMPLE_NAMES)
    .execute();
  return { names: pluck(rows, 'name'), count: rows[0]?.count ?? 0 };
}

async function countRecentEpisodes(
  db: Queries,
  { agentKey, poolKey, openedAt }: EpisodeRow,
): Promise<number> {
  const { count } = await db.query
    .selectFrom('agent_offline_alerts')
    .select(countIf().as('count'))
    .where(agentKey === null ? 'poolKey' : 'agentKey', '=', agentKey ?? poolKey)
    .where((eb) => eb.between('openedAt', openedAt - HOUR, openedAt))
    .executeTakeFirstOrThrow();
  return count;
}

/** Only the incident's cause is known to hold for agents that are not confirmed yet. */
function labelsOf(thread: ThreadRow, incident: IncidentRow, isComplete: boolean): Labels {
  const cause = fromJson(incident.cause);
  const shared = thread.labels === null ? cause : fromJson(thread.labels);
  if (incident.cause !== '{}' && matchesSelector(shared, cause)) return cause;
  return isComplete ? forTitle(shared) : {};
}

/** Undefined if the channel is told of none of the outages that meet the condition. */
export async function readStory(
  db: Queries,
  thread: ThreadRow,
  incident: IncidentRow,
  outlook: Outlook,
  wanted: Expression<SqlBool> = sql`true`,
): Promise<Story | undefined> {
  const members = selectMembers(db, thread.seq).where(wanted);
  const lead = await readLead(members);
  if (!lead) return undefined;
  const isNewlyDown = sql<boolean>`${STANDINGS.down} and outage.reason = 'silence' and not ${isSilenced} and ${hasNews(thread.seq, ['agent.offline'])}`;
  const isNewlyBack = sql<boolean>`${STANDINGS.back} and ${hasNews(thread.seq, ['agent.online'])}`;
  const isLast = thread.state === 'open' && thread.firingCount === 0;
  const isUpdate = thread.state === 'open' && thread.firingCount > 0;
  const counts = await members
    .select(['outage.reason', countIf().as('total'), countIf(isTold).as('told')])
    .select([countIf(STANDINGS.down).as('down'), countIf(STANDINGS.settling).as('settling')])
    .select([countIf(STANDINGS.back).as('back'), countIf(STANDINGS.removed).as('removed')])
    .select([
      countIf(isUpdate ? isNewlyDown : sql`false`).as('newlyDown'),
      countIf(thread.state === 'new' ? sql`false` : STANDINGS.downAgain).as('downAgain'),
      countIf(isLast ? sql`false` : isNewlyBack).as('newlyBack'),
    ])
    .select([
      countIf(sql`member.role = 'counted' and ${isHeldBy('parent')}`).as('behind'),
      countIf(sql`${isTold} and outage."isUnconfirmed" = 0`).as('certain'),
      sql<number>`min(outage.since)`.as('from'),
      sql<number>`max(outage.since)`.as('to'),
      sql<number | null>`min(outage.since) filter (where ${isTold})`.as('beganAt'),
      sql<number>`coalesce(max(outage."endedAt") filter (where ${isTold}), 0)`.as('endedAt'),
      sql<HoldReason | null>`max(case when outage."releasedFrom" is not null and ${hasNews(thread.seq, ['agent.offline'])} then outage."releasedFrom" end)`.as(
        'releasedFrom',
      ),
    ])
    .groupBy('outage.reason')
    .orderBy('outage.reason')
    .execute();
  const parts: Part[] = [];
  for (const { reason, total, told, back, from, to, ...standings } of counts) {
    const named = (standing: Named): Promise<Sample> =>
      sampleOf(members.where('outage.reason', '=', reason).where(STANDINGS[standing]), standings[standing]);
    parts.push({
      reason,
      total,
      told,
      back,
      from,
      to,
      down: await named('down'),
      settling: await named('settling'),
      downAgain: await named('downAgain'),
      removed: await named('removed'),
    });
  }
  const pools = counts.some(({ reason }) => reason === 'pool_below_minimum')
    ? await members
        .innerJoin('stillhere_pools as pool', 'pool.key', 'outage.poolKey')
        .selectAll('pool')
        .select('outage.state')
        .orderBy('pool.name')
        .limit(MAX_POOLS_READ)
        .execute()
    : [];

  const episode = single([...(await episodesBySeq(db, [lead.episodeSeq])).values()]);
  const confirmed = counts.find(({ reason }) => reason === 'silence')?.down ?? 0;
  return {
    parts,
    lead,
    episode,
    recentEpisodes: await countRecentEpisodes(db, episode),
    behind: sumOf(counts, 'behind'),
    pools,
    ...(await readFailures(db, thread.seq)),
    earlierDown: await readEarlierDown(
      db,
      pools.find(({ key }) => key === lead.poolKey),
      incident,
    ),
    newlyDown: await sampleOf(members.where(isNewlyDown), sumOf(counts, 'newlyDown')),
    newlyBack: await sampleOf(members.where(isNewlyBack), sumOf(counts, 'newlyBack')),
    releasedFrom: distinct(pluck(counts, 'releasedFrom')),
    isUnconfirmed: sumOf(counts, 'certain') === 0 && thread.severity === mildly(thread.severity),
    labels: labelsOf(thread, incident, outlook.silent <= confirmed),
    silentFrom: incident.silentFrom,
    beganAt: Math.min(...distinct(pluck(counts, 'beganAt'))),
    endedAt: Math.max(...pluck(counts, 'endedAt')),
  };
}
