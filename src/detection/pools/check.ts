import { sql, type Updateable } from 'kysely';
import type { AuditLog } from '../../audit/log.js';
import type { Transaction } from '../../db/database.js';
import { fromJson, toJson } from '../../db/json.js';
import { formatCount } from '../../support/format.js';
import { elapsedSince, MAX_ALLOWANCE_MS, stretchesOf } from '../../time/stretches.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { recordEnds, recordOpenings } from '../episodes/store.js';
import { countMatching } from '../fleet/counts.js';
import type { Detection } from '../services.js';
import type { EndReason, PoolTable } from '../tables.js';
import { labelsOfPool, type PoolRow } from './members.js';

/** A pool's episodes are stored with the agents' episodes, under negative keys that no agent has. */
function episodeKeyOf(pool: PoolRow): number {
  return -pool.key;
}

/** A pool needs at least one member, so that an empty pool is below any share. */
function neededOf({ minCount, minShare }: PoolRow, members: number): number {
  return Math.max(1, minCount ?? 0, Math.ceil((minShare ?? 0) * members - 1e-9));
}

export async function endPoolEpisode(
  tx: Transaction,
  audit: AuditLog,
  pool: PoolRow,
  reason: EndReason,
): Promise<void> {
  await recordEnds(tx, audit, sql`"agentKey" = ${episodeKeyOf(pool)}`, sql.val(reason));
}

function changesFor(
  pool: PoolRow,
  alive: number,
  members: number,
  { now, stretches, defaults }: WatchedTime,
): Updateable<PoolTable> {
  const counts = { alive, members };
  if (alive >= neededOf(pool, members))
    return { ...counts, armedAt: pool.armedAt ?? now, belowSince: null, downAt: null };
  if (pool.armedAt === null || pool.downAt !== null) return counts;
  const belowSince = pool.belowSince ?? now;
  const { watchedMs, gapMs } = elapsedSince(stretches, belowSince);
  const allowanceMs = gapMs === null ? 0 : Math.min(defaults.timeoutMs, MAX_ALLOWANCE_MS);
  const isDue = Math.max(0, watchedMs) >= (pool.graceMs ?? defaults.graceMs) + allowanceMs;
  return { ...counts, belowSince, downAt: isDue ? belowSince : null };
}

/** A gap makes silent members count as online again. That must not end a pool's outage, so gaps are ignored. */
function withoutGaps(watched: WatchedTime): WatchedTime {
  const { now } = watched;
  const never = Number.MAX_SAFE_INTEGER;
  const beforeStepBack = { start: now, end: never, latest: never, watchedSince: 0, gapMs: null };
  return { ...watched, stretches: [...stretchesOf([], now, now), beforeStepBack] };
}

async function saveCount(
  tx: Transaction,
  detection: Detection,
  watched: WatchedTime,
  seen: PoolRow,
  changes: Updateable<PoolTable>,
): Promise<void> {
  const select = tx.query.selectFrom('stillhere_pools').selectAll().where('key', '=', seen.key);
  // Another replica or an edit came first, so this count is not about the pool as it now stands.
  if (JSON.stringify(await select.modifyEnd(tx.engine.lockRows).executeTakeFirst()) !== JSON.stringify(seen))
    return;
  const pool = await tx.query
    .updateTable('stillhere_pools')
    .set(changes)
    .where('key', '=', seen.key)
    .returningAll()
    .executeTakeFirstOrThrow();
  if (pool.downAt === seen.downAt) return;
  if (pool.downAt === null) return endPoolEpisode(tx, detection.audit, pool, 'heartbeat');
  const { watchedMs, gapMs } = elapsedSince(watched.stretches, pool.downAt);
  const episodes = await recordOpenings(tx, detection, watched, [
    {
      project: pool.project,
      agentKey: episodeKeyOf(pool),
      agentId: `pool:${pool.name}`,
      agentName: `Pool ${pool.name}`,
      labels: toJson(labelsOfPool(pool)),
      adapters: [],
      reason: 'pool_below_minimum',
      detail: `${formatCount(pool.alive)} of ${formatCount(pool.members)} members are alive, and it needs ${formatCount(neededOf(pool, pool.members))}.`,
      lastSeen: pool.downAt,
      since: pool.downAt,
      timeoutMs: watched.defaults.timeoutMs,
      graceMs: pool.graceMs ?? watched.defaults.graceMs,
      freshFrom: null,
      silentMs: watchedMs,
      gapMs,
    },
  ]);
  // A step back of the clock gave it the anchor of an earlier episode, so the next round tries a later one.
  if (episodes.length === 0)
    await tx.query
      .updateTable('stillhere_pools')
      .set({ belowSince: pool.downAt + 1, downAt: null })
      .where('key', '=', pool.key)
      .execute();
}

/** Counts every pool's living members, and opens or ends its episode. */
export async function checkPools(detection: Detection): Promise<void> {
  const { db, watchClock, onFailure } = detection;
  const check = async (pool: PoolRow): Promise<void> => {
    const watched = await watchClock.confirmed(db);
    const judgedBy = pool.downAt === null ? watched : withoutGaps(watched);
    const { online, late, down } = await countMatching(db, judgedBy, pool.project, fromJson(pool.selector));
    const changes = changesFor(pool, online, online + late + down, watched);
    const same = JSON.stringify({ ...pool, ...changes }) === JSON.stringify(pool);
    if (!same) await db.write((tx) => saveCount(tx, detection, watched, pool, changes));
  };
  for (const pool of await db.query.selectFrom('stillhere_pools').selectAll().orderBy('key').execute()) {
    try {
      await check(pool);
    } catch (err) {
      if (db.engine.isOutage(err)) throw err;
      onFailure({ err, poolId: pool.id }, 'A pool could not be checked; a later round will try again');
    }
  }
}
