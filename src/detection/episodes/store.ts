import type { Expression, SqlBool } from 'kysely';
import { sql } from 'kysely';
import type { AuditEntry } from '../../audit/log.js';
import { type AuditLog, SYSTEM_ACTOR } from '../../audit/log.js';
import type { Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import { enqueue } from '../../db/outbox.js';
import { distinct, indexBy } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Detection, Subject } from '../services.js';
import type { EndReason } from '../tables.js';
import type { EpisodeRow } from './episodes.js';
import { episodeIdOf, lockEpisodes, toEpisodeFacts } from './episodes.js';

export type NewEpisode = Omit<
  EpisodeRow,
  'seq' | 'id' | 'openedAt' | 'endedAt' | 'endReason' | 'lastFailedAt' | 'laterDetails'
> & {
  adapters: string[];
  subject: Subject;
};

/** What the outbox says of an episode. `episode.failed` is a failure reported in one that was open already. */
type EpisodeEvent = 'agent.offline' | 'agent.online' | 'episode.failed';

/** Call this after any audit append, whose lock keeps the outbox in commit order. */
function announce(tx: Transaction, event: EpisodeEvent, episodes: EpisodeRow[]): Promise<void> {
  const createdAt = tx.engine.now();
  return enqueue(
    tx,
    episodes.map(({ seq, project, agentId }) => ({
      consumer: 'subscriptions',
      event,
      project,
      episodeSeq: seq,
      agentId,
      createdAt,
    })),
  );
}

function openingEntryOf(row: EpisodeRow, adapters: string[], heldBy: string | null): AuditEntry {
  const { id, agentName, lastSeen, silentSeconds, gapSeconds, timeoutSeconds, graceSeconds, reason } =
    toEpisodeFacts(row);
  return {
    project: row.project,
    actor: SYSTEM_ACTOR,
    action: 'agent.offline_detected',
    target: row.agentId,
    details: {
      episodeId: id,
      name: agentName,
      adapters,
      lastSeen,
      silentSeconds,
      gapSeconds,
      timeoutSeconds,
      graceSeconds,
      reason,
      heldBy,
    },
  };
}

/** Stores episodes, with their outages, audit rows and events. */
export async function recordOpenings(
  tx: Transaction,
  { audit, outages }: Detection,
  watched: WatchedTime,
  opening: NewEpisode[],
): Promise<EpisodeRow[]> {
  const episodes = await tx.query
    .insertInto('agent_offline_alerts')
    .values(
      opening.map(({ adapters: _adapters, subject: _subject, ...episode }) => ({
        id: episodeIdOf(episode),
        openedAt: watched.now,
        ...episode,
      })),
    )
    .onConflict((conflict) => conflict.column('id').doNothing())
    .returningAll()
    .execute();
  if (episodes.length === 0) return [];
  const byKey = indexBy(opening, ({ agentKey }) => agentKey);
  const opened = episodes.flatMap((row) =>
    distinct([byKey.get(row.agentKey)]).map((given) => ({ row, given })),
  );
  const holds = await outages.open(
    tx,
    watched,
    opened.map(({ row, given }) => [row, given.subject]),
  );
  await audit.append(
    tx,
    opened.map(({ row, given }) => openingEntryOf(row, given.adapters, holds.get(row.seq) ?? null)),
  );
  await announce(tx, 'agent.offline', episodes);
  tx.afterCommit('episodesOpened', episodes);
  return episodes;
}

/** An error that is different each time, as when it holds a time, must not be news each time. */
const MAX_LATER_DETAILS = 4;

/** Adds a failure to the open episode of an agent that the caller has locked. The first becomes its reason. */
export async function recordLaterFailure(
  tx: Transaction,
  agentKey: number,
  detail: string | null,
): Promise<void> {
  const isOpen = sql<boolean>`"agentKey" = ${agentKey} and "endedAt" is null`;
  const select = tx.query.selectFrom('agent_offline_alerts').selectAll().select(tx.engine.now().as('now'));
  const open = await select.where(isOpen).executeTakeFirst();
  if (!open) return;
  const laterDetails = distinct([...fromJson(open.laterDetails), detail])
    .filter((later) => later !== open.detail)
    .slice(0, MAX_LATER_DETAILS);
  // A flood of the same failure must not become a flood of events, which other agents' pages would wait behind.
  const isRepeat =
    toJson(laterDetails) === open.laterDetails && Math.abs(open.now - (open.lastFailedAt ?? 0)) < SECOND;
  if (isRepeat) return;
  await tx.query
    .updateTable('agent_offline_alerts')
    .set(
      open.reason === 'failure'
        ? { laterDetails: toJson(laterDetails), lastFailedAt: tx.engine.now() }
        : { reason: 'failure', detail, failedAt: tx.engine.now() },
    )
    .where(isOpen)
    .execute();
  await announce(tx, 'episode.failed', [open]);
}

function endEntryOf(row: EpisodeRow): AuditEntry {
  const { id, agentName, endReason, durationSeconds } = toEpisodeFacts(row);
  return {
    project: row.project,
    actor: SYSTEM_ACTOR,
    action: 'agent.recovered',
    target: row.agentId,
    details: { episodeId: id, name: agentName, reason: endReason, durationSeconds },
  };
}

/** Ends the open episodes that meet the condition, together with their audit and outbox rows. */
export async function recordEnds(
  tx: Transaction,
  audit: AuditLog,
  wanted: Expression<SqlBool>,
  endReason: Expression<EndReason>,
): Promise<EpisodeRow[]> {
  const episodes = await tx.query
    .updateTable('agent_offline_alerts')
    .set({ endedAt: tx.engine.now(), endReason })
    .where(tx.engine.isAmong('seq', lockEpisodes(tx, sql`${wanted} and "endedAt" is null`)))
    .returningAll()
    .execute();
  await audit.append(tx, episodes.map(endEntryOf));
  await announce(tx, 'agent.online', episodes);
  return episodes;
}

/** Removes episodes, with their deliveries and firings. */
export async function deleteEpisodes(tx: Transaction, seqs: Expression<unknown>): Promise<void> {
  await tx.query.deleteFrom('agent_offline_alerts').where(tx.engine.isAmong('seq', seqs)).execute();
}
