import { isDeepStrictEqual } from 'node:util';
import { sql } from 'kysely';
import type { AuditLog } from '../../audit/log.js';
import type { Queries, Transaction } from '../../db/database.js';
import { toJson } from '../../db/json.js';
import { yieldToIo } from '../../support/async/clock.js';
import { stretchesOf } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { belowMinimum, graceOfPool } from '../detectors/pool.js';
import { recordEnds, recordOpenings } from '../episodes/store.js';
import type { Detection } from '../services.js';
import type { EndReason, Level } from '../tables.js';
import {
  countContemporaries,
  countHeardSince,
  countMerelyLate,
  nameOfPool,
  type PoolRow,
  subjectOfPool,
  takeCensus,
} from './members.js';
import type { Census } from './size.js';
import {
  afterDepartures,
  hasLevelToProve,
  levelsAfter,
  neededOf,
  provenLevels,
  replaceableOf,
} from './size.js';

export async function endPoolEpisode(
  tx: Transaction,
  audit: AuditLog,
  pool: PoolRow,
  reason: EndReason,
): Promise<void> {
  await recordEnds(tx, audit, sql`"poolKey" = ${pool.key}`, sql.val(reason));
}

/** What a count has found. */
interface Count extends Census {
  levels: Level[];
  /** The most members that have stayed alive for their timeout and grace, or have replaced others. */
  lasting: number;
  steady: number;
}

function withSize(pool: PoolRow, count: Count, cleared: number): PoolRow {
  const { alive, registered, down, newestKey, levels, lasting } = count;
  const kept = afterDepartures(pool, count, cleared, count.steady);
  // A pool that is still filling, or was empty, goes by its present members. Those in their grace count, or it would
  // take the survivors of an outage for its whole size, and then hold the pages of the rest.
  const learnt =
    pool.armedAt === null || kept.learnt === 0 ? registered - down : Math.max(kept.learnt, lasting);
  return { ...pool, ...kept, alive, registered, newestKey, learnt, levels: toJson(levels) };
}

function withState(pool: PoolRow, watched: WatchedTime, merelyLate: number): PoolRow {
  const { now } = watched;
  if (pool.alive >= neededOf(pool))
    return {
      ...pool,
      armedAt: pool.armedAt ?? now,
      healthySince: pool.healthySince ?? now,
      belowSince: null,
      downAt: null,
    };
  if (pool.armedAt === null || pool.downAt !== null) return pool;
  const belowSince = pool.belowSince ?? now;
  const isDue =
    pool.alive + merelyLate < neededOf(pool) && belowMinimum(pool, belowSince, watched).waitMs <= 0;
  return { ...pool, healthySince: null, belowSince, downAt: isDue ? belowSince : null };
}

/** A gap makes silent members count as online again. That must not end a pool's outage, so gaps are ignored. */
function withoutGaps(watched: WatchedTime): WatchedTime {
  const { now } = watched;
  const never = Number.MAX_SAFE_INTEGER;
  // After a step back of the clock, older heartbeats lie in the future. This stretch makes them all look long past.
  const beforeStepBack = { start: now, end: never, latest: never, watchedSince: 0, gapMs: null };
  return { ...watched, stretches: [...stretchesOf([], now, now), beforeStepBack] };
}

async function openPoolEpisode(
  tx: Transaction,
  detection: Detection,
  watched: WatchedTime,
  pool: PoolRow,
  since: number,
): Promise<void> {
  const { reason, detail = null, watchedMs, gapMs } = belowMinimum(pool, since, watched);
  const subject = subjectOfPool(pool);
  const episodes = await recordOpenings(tx, detection, watched, [
    {
      project: pool.project,
      agentKey: null,
      poolKey: pool.key,
      agentId: `pool:${pool.name}`,
      agentName: nameOfPool(pool),
      labels: subject.labels,
      adapters: [],
      subject,
      reason,
      detail,
      lastSeen: since,
      since,
      failedAt: null,
      doubt: null,
      timeoutMs: watched.defaults.timeoutMs,
      graceMs: graceOfPool(pool, watched.defaults),
      silentMs: watchedMs,
      gapMs,
    },
  ]);
  // A step back of the clock gave it the anchor of an earlier episode, so the next round tries a later one.
  if (episodes.length === 0)
    await tx.query
      .updateTable('stillhere_pools')
      .set({ belowSince: since + 1, downAt: null })
      .where('key', '=', pool.key)
      .execute();
}

async function saveCount(
  tx: Transaction,
  detection: Detection,
  watched: WatchedTime,
  seen: PoolRow,
  next: (cleared: number) => PoolRow,
): Promise<void> {
  const select = tx.query.selectFrom('stillhere_pools').selectAll().where('key', '=', seen.key);
  const stored = await select.modifyEnd(tx.engine.lockRows).executeTakeFirst();
  // Another replica or an edit came first, so this count is not about the pool as it now stands.
  if (!stored || !isDeepStrictEqual(stored, { ...seen, cleared: stored.cleared })) return;
  const pool = next(stored.cleared);
  const { key, ...columns } = pool;
  await tx.query.updateTable('stillhere_pools').set(columns).where('key', '=', key).execute();
  if (pool.downAt === seen.downAt) return;
  if (pool.downAt === null) return endPoolEpisode(tx, detection.audit, pool, 'heartbeat');
  await openPoolEpisode(tx, detection, watched, pool, pool.downAt);
}

async function countPool(db: Queries, watched: WatchedTime, pool: PoolRow): Promise<Count> {
  const { now, steady } = watched;
  const census = await takeCensus(db, watched, pool);
  const counted = levelsAfter(pool, census, steady);
  const kept = afterDepartures(pool, census, pool.cleared, steady);
  const replaced = Math.min(census.alive, replaceableOf(kept, census, steady));
  if (replaced <= kept.learnt && !hasLevelToProve(counted, kept.learnt, census, steady))
    return { ...census, steady, levels: counted, lasting: 0 };

  const together = await countContemporaries(db, watched, pool);
  const levels = provenLevels(counted, Math.max(together, kept.learnt), census, steady);
  const [level = 0, since = steady] = levels[0] ?? [];
  // Only a member that is heard after the window has passed is known to have outlived it.
  const lastedAt = now - (steady - since - census.windowMs);
  const lasted =
    level > kept.learnt && lastedAt <= now
      ? Math.min(level, await countHeardSince(db, watched, pool, lastedAt))
      : 0;
  return { ...census, steady, levels, lasting: Math.max(lasted, Math.min(replaced, together)) };
}

async function checkPool(detection: Detection, pool: PoolRow): Promise<void> {
  const { db, watchClock } = detection;
  const watched = await watchClock.confirmed(db);
  const count = await countPool(db, pool.downAt === null ? watched : withoutGaps(watched), pool);
  const wouldOpen =
    pool.downAt === null && withState(withSize(pool, count, pool.cleared), watched, 0).downAt !== null;
  const merelyLate = wouldOpen
    ? await countMerelyLate(db, watched, pool, graceOfPool(pool, watched.defaults))
    : 0;
  const next = (cleared: number): PoolRow => withState(withSize(pool, count, cleared), watched, merelyLate);
  if (!isDeepStrictEqual(next(pool.cleared), pool))
    await db.write((tx) => saveCount(tx, detection, watched, pool, next));
}

/** Counts every pool's living members, and opens or ends its episode. */
export async function checkPools(detection: Detection): Promise<void> {
  const { db, onFailure } = detection;
  for (const pool of await db.query.selectFrom('stillhere_pools').selectAll().orderBy('key').execute()) {
    try {
      await checkPool(detection, pool);
    } catch (err) {
      if (db.engine.isOutage(err)) throw err;
      onFailure({ err, poolId: pool.id }, 'A pool could not be checked; a later round will try again');
    }
    await yieldToIo();
  }
}
