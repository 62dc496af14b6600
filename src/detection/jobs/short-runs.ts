import type { Queries } from '../../db/database.js';
import { formatDuration, MINUTE } from '../../support/time.js';
import { elapsedSince } from '../../time/stretches.js';
import type { Detection } from '../services.js';
import type { Signal } from './signals.js';

/** How long a client may take to send a ping again. */
const RETRY_MS = MINUTE;

const TOO_SHORT = 'It finished in less than its minimum run time';

/** How long the run has taken that a success would end. */
async function lengthOfRun(
  { query }: Queries,
  agentKey: number,
  { runId }: Signal,
  now: number,
): Promise<number | undefined> {
  const runs = query.selectFrom('agent_runs').select('startedAt').where('agentKey', '=', agentKey);
  // Without an id it could be any run's success, and the oldest gives it the benefit of the doubt.
  const run = await (runId ? runs.where('runId', 'in', [runId, '']) : runs)
    .orderBy('startedAt')
    .executeTakeFirst();
  if (run) return now - run.startedAt;
  // A success whose answer was lost comes again, and must not end the failure that it was.
  const last = await query
    .selectFrom('agent_events')
    .select(['at', 'detail', 'durationMs'])
    .where('agentKey', '=', agentKey)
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
  const { now, stretches } = await watchClock.current(db);
  // A start that met a gap arrived late, and makes its run look shorter than it was.
  const mayBeLate = elapsedSince(stretches, now - minRunMs - RETRY_MS).gapMs !== null;
  const ranMs = signal.ranMs ?? (mayBeLate ? undefined : await lengthOfRun(db, key, signal, now));
  if (ranMs === undefined || ranMs >= minRunMs) return signal;
  return { ...signal, kind: 'failure', detail: `${TOO_SHORT} of ${formatDuration(minRunMs)}.` };
}
