import type { Queries } from '../db/database.js';
import { pluck } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import { formatDuration, HOUR } from '../support/time.js';
import type { KeyedAgent } from './store.js';

/** A job's own grace stands in for a maximum, unless it is 0. The workers' default grace would be far too short. */
export function maxRunOf({ maxRunMs, graceMs }: { maxRunMs: number | null; graceMs: number | null }): number {
  return maxRunMs ?? (graceMs || HOUR);
}

/** Every run of such a job would page. Some of its times may have been stored earlier, so this reads them back. */
export async function refuseImpossibleRuns({ query, engine }: Queries, saved: KeyedAgent[]): Promise<void> {
  const timed = saved.filter((agent) =>
    [agent.minRunSeconds, agent.maxRunSeconds, agent.graceSeconds].some((time) => time !== undefined),
  );
  if (timed.length === 0) return;
  const jobs = await query
    .selectFrom('agents')
    .select(['id', 'minRunMs', 'maxRunMs', 'graceMs'])
    .where(engine.isAnyOf('key', pluck(timed, 'key')))
    .where('minRunMs', 'is not', null)
    .execute();
  const job = jobs.find((each) => (each.minRunMs ?? 0) >= maxRunOf(each));
  if (!job) return;
  throw new Refusal(
    'invalid',
    `minRunSeconds: must be less than the longest run of ${JSON.stringify(job.id)}, which is ${formatDuration(maxRunOf(job))}. Raise maxRunSeconds.`,
  );
}
