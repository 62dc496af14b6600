import { sql } from 'kysely';
import type { Database, Transaction } from '../db/database.js';
import { enqueue } from '../db/outbox.js';
import { type EpisodeRow, episodesBySeq, lockEpisodes } from '../detection/episodes/episodes.js';
import { annotateEpisodes } from '../detection/episodes/store.js';
import { conditionAt } from '../detection/liveness-sql.js';
import { pluck } from '../support/collections.js';
import { SECOND } from '../support/time.js';
import type { WatchClock } from '../time/watched-time.js';

/** The outbox event that says an agent has stayed up for its whole stable period. */
export const SETTLED = 'agent.settled';

/** The `settleAt` of an episode whose event is in the outbox. */
const QUEUED = Number.MAX_SAFE_INTEGER;
const RECHECK_MS = 5 * SECOND;
const BATCH_SIZE = 500;

/** Whether people hear of this end only once the agent has proved stable. A removal needs no proof. */
export function mustSettle({ stableMs, endReason }: EpisodeRow): boolean {
  return stableMs !== null && endReason === 'heartbeat';
}

export async function startSettling(
  tx: Transaction,
  { seq, stableMs }: EpisodeRow,
  steady: number,
): Promise<void> {
  await annotateEpisodes(tx, sql`seq = ${seq}`, { settleAt: steady + (stableMs ?? 0) });
}

/** Of these agents, those that are back but not yet stable. */
export async function settlingAgents(tx: Transaction, agentKeys: number[]): Promise<Set<number>> {
  const rows = await tx.query
    .selectFrom('agent_offline_alerts')
    .select('agentKey')
    .where('settleAt', 'is not', null)
    .where(tx.engine.isAnyOf('agentKey', agentKeys))
    .execute();
  return new Set(pluck(rows, 'agentKey'));
}

/** Joins a new episode to its agent's last outage, if that outage's stable period is not over. */
export async function continueOutage(tx: Transaction, episode: EpisodeRow): Promise<void> {
  const last = await lockEpisodes(tx, sql`"agentKey" = ${episode.agentKey} and "settleAt" is not null`)
    .select(['continues', 'incidentSeq', 'acknowledgedAt', 'acknowledgedBy'])
    .executeTakeFirst();
  if (!last) return;
  const { seq, continues, ...inherited } = last;
  const columns = { continues: continues ?? seq, ...inherited };
  await annotateEpisodes(tx, sql`seq = ${seq}`, { settleAt: null });
  await annotateEpisodes(tx, sql`seq = ${episode.seq}`, columns);
  Object.assign(episode, columns);
}

/** False if the agent has gone down again since the event was queued. */
export async function finishSettling(tx: Transaction, { seq }: EpisodeRow): Promise<boolean> {
  return (await annotateEpisodes(tx, sql`seq = ${seq} and "settleAt" = ${QUEUED}`, { settleAt: null })) > 0;
}

/** The episode that people were told of: the first of those that continue one another. */
export async function asPeopleKnowIt(
  tx: Transaction,
  episode: EpisodeRow,
  batch: Map<number | null, EpisodeRow>,
): Promise<EpisodeRow> {
  const { continues } = episode;
  if (continues === null) return episode;
  return batch.get(continues) ?? (await episodesBySeq(tx, [continues])).get(continues) ?? episode;
}

/** Queues the event for one batch of agents whose stable period is over, and says how many it looked at. */
export async function queueSettled(db: Database, watchClock: WatchClock): Promise<number> {
  const watched = await watchClock.confirmed(db);
  const isDue = sql<boolean>`"settleAt" <= ${watched.steady}`;
  const anyDue = db.query.selectFrom('agent_offline_alerts').select('seq').where(isDue).limit(1);
  if (!(await anyDue.executeTakeFirst())) return 0;
  return db.write(async (tx) => {
    const due = await lockEpisodes(tx, isDue)
      .select(['project', 'agentId'])
      .select(
        sql<string | null>`(select ${conditionAt(watched)} from agents where key = "agentKey")`.as(
          'condition',
        ),
      )
      .limit(BATCH_SIZE)
      .execute();
    for (const { seq, project, agentId, condition } of due) {
      // An agent that is silent again at this moment may be about to continue the outage.
      const isStable = condition === 'online' || condition === null;
      await annotateEpisodes(tx, sql`seq = ${seq}`, {
        settleAt: isStable ? QUEUED : watched.steady + RECHECK_MS,
      });
      const about = { project, agentId, episodeSeq: seq, createdAt: watched.now };
      if (isStable) await enqueue(tx, [{ consumer: 'subscriptions', event: SETTLED, ...about }]);
    }
    return due.length;
  });
}

/** Gives an episode the incident of the one that it continues, when both were routed in the same batch. */
export async function shareIncidents(tx: Transaction, opened: EpisodeRow[]): Promise<void> {
  for (const episode of opened.filter(({ incidentSeq }) => incidentSeq === null)) {
    episode.incidentSeq = opened.find(({ seq }) => seq === episode.continues)?.incidentSeq ?? null;
    await annotateEpisodes(tx, sql`seq = ${episode.seq}`, { incidentSeq: episode.incidentSeq });
  }
}
