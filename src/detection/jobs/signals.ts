import { sql } from 'kysely';
import { z } from 'zod';
import { lockFreeAgents } from '../../agents/locks.js';
import { type Queries, readNow, type Transaction } from '../../db/database.js';
import { pluck } from '../../support/collections.js';
import { Timestamp } from '../../support/fields.js';
import { toIso, toSeconds } from '../../support/time.js';
import { recordLaterFailure } from '../episodes/store.js';
import type { Detection } from '../services.js';
import { lockAgentRows, openEpisodes } from '../sweep/claim.js';
import { endEpisodes } from '../sweep/recovery.js';
import { SIGNALS, type SignalKind } from '../tables.js';
import { finishRuns, startRun, syncRunningSince } from './runs.js';

/** What a job says about one of its runs. */
export interface Signal {
  kind: SignalKind;
  /** Pairs a start with its finish. */
  runId?: string;
  exitCode?: number;
  output?: string;
  /** A line for the alert. The output is never put there, since it may hold secrets. */
  detail?: string;
  /** How long the run took by its sender's own clock. */
  ranMs?: number;
}

export const JobEvent = z.object({
  kind: z.enum(SIGNALS),
  at: Timestamp,
  exitCode: z.number().nullable(),
  durationSeconds: z.number().nullable().describe('Since its start, if that was reported.'),
  detail: z.string().nullable().describe('Why it is a failure, if its exit code does not say.'),
  output: z.string().nullable(),
});
export type JobEvent = z.output<typeof JobEvent>;

const EVENTS_KEPT = 20;

async function applySignal(
  tx: Transaction,
  agentKey: number,
  { kind, runId, exitCode, output, detail }: Signal,
  now: number,
): Promise<void> {
  if (kind === 'start') await startRun(tx, agentKey, runId ?? '', now);
  const startedAt =
    kind === 'success' || kind === 'failure' ? await finishRuns(tx, agentKey, runId) : undefined;
  if (kind === 'start' || startedAt !== undefined) await syncRunningSince(tx, sql`key = ${agentKey}`);
  const { number } = await tx.query
    .insertInto('agent_events')
    .values({
      agentKey,
      number: sql`(select coalesce(max(number), 0) + 1 from agent_events where "agentKey" = ${agentKey})`,
      kind,
      // The id is kept only if no start matched it, so that a start which arrives late can be recognised.
      runId: startedAt === undefined ? runId : null,
      at: now,
      exitCode,
      durationMs: startedAt && Math.max(0, now - startedAt),
      detail,
      output: output || null,
    })
    .returning('number')
    .executeTakeFirstOrThrow();
  await tx.query
    .deleteFrom('agent_events')
    .where('agentKey', '=', agentKey)
    .where('number', '<=', number - EVENTS_KEPT)
    .execute();
}

/** Opens an episode at once, or changes the reason of the open one. It leaves `lastSeen` alone, so only a success ends it. */
async function recordFailure(
  tx: Transaction,
  detection: Detection,
  key: number,
  signal: Signal,
): Promise<void> {
  // A success that no sweep has seen yet ends the last episode first.
  await endEpisodes(tx, detection, [key]);
  const [agent] = await lockAgentRows(tx, [key]);
  if (!agent) return;
  const watched = await detection.watchClock.confirmed(tx);
  const detail =
    signal.detail ?? (signal.exitCode === undefined ? undefined : `Exit code ${signal.exitCode}.`);
  if (agent.downAt !== null) return recordLaterFailure(tx, key, detail ?? null);
  await openEpisodes(tx, detection, watched, [
    { agent, reason: 'failure', since: watched.now, watchedMs: 0, gapMs: null, detail },
  ]);
}

/**
 * Stores signals in their order, and gives the agents that were left out because their rows are locked. The heartbeat
 * that goes with a success is stored apart.
 */
export async function recordSignals(
  tx: Transaction,
  detection: Detection,
  signals: { key: number; signal: Signal }[],
): Promise<Set<number>> {
  const { free, locked } = await lockFreeAgents(tx, pluck(signals, 'key'));
  const now = await readNow(tx);
  for (const { key, signal } of signals.filter((each) => free.has(each.key))) {
    await applySignal(tx, key, signal, now);
    if (signal.kind === 'failure') await recordFailure(tx, detection, key, signal);
  }
  return locked;
}

/** Newest first. */
export async function listJobEvents(db: Queries, project: string, id: string): Promise<JobEvent[]> {
  const rows = await db.query
    .selectFrom('agent_events')
    .innerJoin('agents', 'agents.key', 'agentKey')
    .select(['kind', 'at', 'exitCode', 'durationMs', 'detail', 'output'])
    .where('project', '=', project)
    .where('id', '=', id)
    .orderBy('number', 'desc')
    .execute();
  return rows.map(({ kind, at, exitCode, durationMs, detail, output }) => ({
    kind,
    at: toIso(at),
    exitCode,
    durationSeconds: toSeconds(durationMs),
    detail,
    output,
  }));
}
