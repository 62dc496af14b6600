import { type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import { type Database, readNow, type Transaction } from '../db/database.js';
import { toSeconds } from '../support/time.js';
import { recordGap } from './gaps.js';
import { isGap, MAX_ADVANCE_MS } from './steady-time.js';
import type { Thresholds } from './stretches.js';
import type { WatchTable } from './tables.js';

export interface ReplicaIdentity {
  /** New at each start. */
  id: string;
  /** Host and port. Two live replicas cannot share them, so a restart knows its old self is dead. */
  address: string;
}

/** This replica's part in advancing `watchedUntil`, the time up to which silence is known. */
export class Watch {
  readonly #db: Database;
  readonly #audit: AuditLog;
  readonly #defaults: Thresholds;
  #identity: ReplicaIdentity | undefined;

  constructor(db: Database, audit: AuditLog, defaults: Thresholds) {
    this.#db = db;
    this.#audit = audit;
    this.#defaults = defaults;
  }

  /** The first advance. Call it once the replica is listening. */
  async join(identity: ReplicaIdentity): Promise<void> {
    await this.#db.write(async (tx) => {
      const watch = await lockWatch(tx);
      await tx.query.deleteFrom('stillhere_replicas').where('address', '=', identity.address).execute();
      await this.#advance(tx, watch, identity, !(await isWatchedByAnother(tx, watch.now)));
      await this.#applyDefaults(tx, watch);
    });
    this.#identity = identity;
  }

  /** `refusedHeartbeats` makes the advance a gap, since those beats must not count as silence. */
  async advance(refusedHeartbeats = false): Promise<void> {
    const identity = this.#identity;
    if (identity)
      await this.#db.write(async (tx) => this.#advance(tx, await lockWatch(tx), identity, refusedHeartbeats));
  }

  async leave(): Promise<void> {
    const identity = this.#identity;
    this.#identity = undefined;
    if (!identity) return;
    await this.#db.write((tx) =>
      tx.query.deleteFrom('stillhere_replicas').where('id', '=', identity.id).execute(),
    );
  }

  async #advance(
    tx: Transaction,
    watch: LockedWatch,
    identity: ReplicaIdentity,
    unwatched: boolean,
  ): Promise<void> {
    const { now, watchedUntil } = watch;
    const gap = unwatched || isGap(watchedUntil, now) ? { startedAt: watchedUntil, endedAt: now } : undefined;
    await tx.query
      .updateTable('stillhere_watch')
      .set({
        watchedUntil: now,
        skippedMs: watch.skippedMs + (gap ? now - watchedUntil : 0),
        gapVersion: watch.gapVersion + (gap ? 1 : 0),
      })
      .execute();
    await tx.query
      .insertInto('stillhere_replicas')
      .values({ ...identity, startedAt: now, seenAt: now })
      .onConflict((conflict) => conflict.column('id').doUpdateSet({ seenAt: now }))
      .execute();
    // The time before the very first start has no default timeout, and is not news.
    if (gap) await recordGap(tx, this.#audit, gap, watch.timeoutMs ?? Infinity);
  }

  /** Replicas judge by the stored defaults, so they agree even while a new value rolls out. */
  async #applyDefaults(tx: Transaction, watch: WatchTable): Promise<void> {
    const { timeoutMs, graceMs } = this.#defaults;
    if (watch.timeoutMs === timeoutMs && watch.graceMs === graceMs) return;
    await tx.query.updateTable('stillhere_watch').set({ timeoutMs, graceMs }).execute();
    if (timeoutMs < (watch.timeoutMs ?? 0) || graceMs < (watch.graceMs ?? 0)) {
      const newest = await tx.query
        .selectFrom('agents')
        .select('key')
        .orderBy('key', 'desc')
        .limit(1)
        .executeTakeFirst();
      await tx.query
        .updateTable('stillhere_watch')
        .set({ recheckBelowKey: (newest?.key ?? 0) + 1 })
        .execute();
    }
    const details = { timeoutSeconds: toSeconds(timeoutMs), graceSeconds: toSeconds(graceMs) };
    await this.#audit.append(tx, [
      { project: null, actor: SYSTEM_ACTOR, action: 'server.defaults_set', details },
    ]);
  }
}

/**
 * A replica that died a moment ago looks alive, so one that has only just started does not count:
 * a quick crash loop under changing addresses would pass for unbroken watching.
 */
async function isWatchedByAnother(tx: Transaction, now: number): Promise<boolean> {
  const recent = await tx.query
    .selectFrom('stillhere_replicas')
    .select(['startedAt', 'seenAt'])
    .where((eb) => eb.between('seenAt', now - MAX_ADVANCE_MS, now))
    .execute();
  // The difference is negative after a step back of the clock.
  return recent.some(({ startedAt, seenAt }) => Math.abs(seenAt - startedAt) > MAX_ADVANCE_MS);
}

type LockedWatch = WatchTable & { now: number };

async function lockWatch(tx: Transaction): Promise<LockedWatch> {
  const watch = await tx.query
    .selectFrom('stillhere_watch')
    .selectAll()
    .modifyEnd(tx.engine.lockRows)
    .executeTakeFirstOrThrow();
  // Read after the lock, or another replica's advance would look like a step back.
  return { ...watch, now: await readNow(tx) };
}
