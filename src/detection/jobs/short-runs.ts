import type { Queries } from '../../db/database.js';
import { formatDuration, MINUTE } from '../../support/time.js';
import { elapsedSince } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { Detection } from '../services.js';
import type { Signal } from './signals.js';

/** How long a client may take to send a ping again. */
const RETRY_MS = MINUTE;

const TOO_SHORT = 'It finished in less than its minimum run time';

/** How long the run has taken that a success would end, if that is known. */
async function lengthOfRun(
  { query }: Queries,
  agentKey: number,
  { runId }: Signal,
  { now, stretches }: WatchedTime,
): Promise<number | undefined> {
  const runs = query.selectFrom('agent_runs').select('startedAt').where('agentKey', '=', agentKey);
  // Without an id it could be any run's success, and the oldest gives it the benefit of the doubt.
  const run = await (runId ? runs.where('runId', 'in', [runId, '']) : runs)
    .orderBy('startedAt')
    .executeTakeFirst();
  // A start that came just after a gap may have been retried, which makes its run look shorter than it was.
  if (run)
    return elapsedSince(stretches, run.startedAt - RETRY_MS).gapMs === null ? now - run.startedAt : undefined;
  // A success whose answer was lost comes again, and must not end the failure that it was.
  const last = await query
    .selectFrom('agent_events')
    .select(['at', 'detail', 'durationMs'])
    .where('agentKey', '=', agentKey)
    .where('kind', '!=', 'log')
    .orderBy('number', 'desc')
    .executeTakeFirst();
  return last?.detail?.startsWith(TOO_SHORT) && now - last.at < RETRY_MS
    ? (last.durationMs ?? undefined)
    : undefined;
}

/** Turns a success into a failure if its run was surely shorter than the job's minimum. */
export async function failIfShort(
  { db, watchClock }: Detection,
  { key, minRunMs }: { key: number; minRunMs: number | null },
  signal: Signal,
): Promise<Signal> {
  if (minRunMs === null || signal.kind !== 'success') return signal;
  const ranMs = signal.ranMs ?? (await lengthOfRun(db, key, signal, await watchClock.current(db)));
  if (ranMs === undefined || ranMs >= minRunMs) return signal;
  return { ...signal, kind: 'failure', detail: `${TOO_SHORT} of ${formatDuration(minRunMs)}.` };
}
