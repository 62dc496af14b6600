import { reviewFullness } from '../access/quotas/fullness.js';
import type { Database } from '../db/database.js';
import { trimOutput } from '../detection/jobs/output-quota.js';
import type { Clock } from '../support/async/clock.js';
import { MINUTE } from '../support/time.js';

/** One round of looking after enrolment keys' quotas. Gives the pause before the next. */
export async function reviewQuotas(db: Database, clock: Clock): Promise<number> {
  const startedAt = clock.now();
  await reviewFullness(db);
  const isMoreLeft = await trimOutput(db);
  const tookMs = clock.now() - startedAt;
  // Counting the output of very many jobs may take a twentieth of the time at most, and cutting it half.
  return isMoreLeft ? tookMs : Math.max(MINUTE, 20 * tookMs);
}
