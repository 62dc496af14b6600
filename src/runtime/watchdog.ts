import { type Queries, readNow } from '../db/database.js';
import { resultOf, type Transport } from '../delivery/net/transport.js';
import { readBacklog } from '../reports/backlog.js';
import { wouldBeHeard } from '../reports/coverage.js';
import { codeOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { MINUTE, SECOND } from '../support/time.js';
import type { Replica } from './replica.js';

export const WATCHDOG_INTERVAL_MS = 10 * SECOND;

const LOOP_SLACK_MS = 10 * SECOND;
/** Longer than the longest backoff, so that a claim that keeps failing is never missed. */
const FAILURE_MEMORY_MS = 45 * SECOND;
const MAX_DELIVERY_AGE_MS = 5 * MINUTE;

/** One broken channel is announced through the others. With no other left, only the watchdog can tell. */
async function hasUnheardProject(db: Queries): Promise<boolean> {
  const broken = await db.query
    .selectFrom('stillhere_channels')
    .select('project')
    .distinct()
    .where('brokenAt', 'is not', null)
    .where('ruleId', 'is', null)
    .execute();
  for (const { project } of broken) if (!(await wouldBeHeard(db, project))) return true;
  return false;
}

export function findOwnStall(replica: Replica): string | undefined {
  const { loops, settings } = replica;
  if (!replica.isReady) return 'heartbeats cannot be stored';
  if (loops.sweep.ageMs > settings.sweepMs + LOOP_SLACK_MS) return 'sweeps are not finishing';
  if (replica.sweepFailureAgeMs < FAILURE_MEMORY_MS) return 'an outage or a recovery could not be recorded';
  if (Math.max(loops.routing.ageMs, loops.delivery.ageMs) > LOOP_SLACK_MS)
    return 'deliveries are not running';
  return undefined;
}

/** Why an outage might not be paged for at the moment, if there is a reason. */
export async function findStall(replica: Replica): Promise<string | undefined> {
  const { db } = replica;
  const own = findOwnStall(replica);
  if (own) return own;
  if (await hasUnheardProject(db)) return 'every channel that a project subscribed to outages is broken';
  const { oldestAt } = await readBacklog(db);
  if (oldestAt !== null && (await readNow(db)) - oldestAt > MAX_DELIVERY_AGE_MS) {
    return 'a delivery has been pending for more than 5 minutes';
  }
  return undefined;
}

/** A dead man's switch for Stillhere itself: something else pages when these pings stop. */
export async function pingWatchdog(
  replica: Replica,
  url: string,
  transport: Transport,
  log: Log,
): Promise<void> {
  const stall = await findStall(replica);
  if (stall) return log.warn(`The watchdog was not pinged, because ${stall}`);
  const error = await transport.post({ url, body: '{}' }, true).then(
    (reply) => (resultOf(reply).outcome === 'delivered' ? undefined : `HTTP ${reply.status}`),
    (failure: unknown) => codeOf(failure) ?? 'no answer',
  );
  if (error) log.warn({ error }, 'The watchdog did not take a ping');
}
