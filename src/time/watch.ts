import { sql } from 'kysely';
import { type AuditLog, SYSTEM_ACTOR } from '../audit/log.js';
import { type Database, readNow, type Transaction } from '../db/database.js';
import type { Clock } from '../support/async/clock.js';
import { SECOND, toSeconds } from '../support/time.js';
import { excuse, pruneExcuses } from './excuses.js';
import { recordGap } from './gaps.js';
import { afterRunning, announceLag } from './lag.js';
import { isGap, MAX_ADVANCE_MS } from './steady-time.js';
import type { WatchTable } from './tables.js';
import type { Thresholds } from './watched-time.js';

export interface ReplicaIdentity {
  /** New at each start. */
  id: string;
  /** Host and port. Two live replicas cannot share them, so a restart knows its old self is dead. */
  address: string;
}

export interface Refusals {
  agentKeys: number[];
  /** Whether there were too many to say whose they all were. */
  isIncomplete: boolean;
}

/** The part of a replica that receives heartbeats, as far as the watch needs to know it. */
export interface Intake {
  /** Resolves once the connections made so far have been accepted. */
  catchUp(): Promise<void>;
  /** Waits for the heartbeats that have arrived so far, and says whether they are being stored. */
  isStoring(): Promise<boolean>;
  /** Hands over the agents whose pings it has not stored. If that throws, they are handed over again the next time. */
  reportRefusals(record: (refusals: Refusals) => Promise<void>): Promise<void>;
  /** Called when the database has failed, after which it may come back from a backup. */
  forgetCredentials(): void;
}

export interface WatchOptions {
  db: Database;
  audit: AuditLog;
  clock: Clock;
  defaults: Thresholds;
  intake: Intake;
}

/** This replica's part in advancing `watchedUntil`, the time up to which every heartbeat has been stored. */
export class Watch {
  readonly #options: WatchOptions;
  #identity: ReplicaIdentity | undefined;
  #listening = false;
  #advancedAt = -Infinity;
  #lagMs = 0;

  constructor(options: WatchOptions) {
    this.#options = options;
  }

  /** The time since this replica last advanced the watch; infinite unless it is listening. */
  get ageMs(): number {
    return this.#listening ? this.#options.clock.now() - this.#advancedAt : Infinity;
  }

  /** How far watched time has lately fallen behind, while replicas were running. */
  get lagMs(): number {
    return this.#lagMs;
  }

  /** The first advance. Call it once the replica is listening. */
  async join(identity: ReplicaIdentity): Promise<void> {
    await this.#options.db.write(async (tx) => {
      const watch = await lockWatch(tx);
      await tx.query.deleteFrom('stillhere_replicas').where('address', '=', identity.address).execute();
      await this.#advance(tx, watch, identity, !(await isWatchedByAnother(tx, watch.now)));
      await this.#applyDefaults(tx, watch);
    });
    this.#identity = identity;
    this.#listening = true;
    this.#advancedAt = this.#options.clock.now();
  }

  /** Advances once the heartbeats so far are stored. If that was slow, the advance is a gap. A refusal excuses only its own agent. */
  async advance(): Promise<void> {
    const { db, clock, intake } = this.#options;
    const identity = this.#identity;
    const startedAt = clock.now();
    if (this.#listening) {
      await intake.catchUp().catch((error: unknown) => {
        // A shutdown cuts the connection, which is no failure.
        if (this.#listening) throw error;
      });
    }
    if (!(await intake.isStoring()) || !this.#listening || !identity) return;
    try {
      await intake.reportRefusals(async ({ agentKeys, isIncomplete }) => {
        // Slow advances can still follow one another closely, so the time between them would not show the lag.
        const unwatched = clock.now() - startedAt > MAX_ADVANCE_MS || isIncomplete;
        await db.write(async (tx) => this.#advance(tx, await lockWatch(tx), identity, unwatched, agentKeys));
      });
    } catch (error) {
      intake.forgetCredentials();
      throw error;
    }
    this.#advancedAt = clock.now();
  }

  /** Keeps steady time running while advances are held up, and counts that time as lag. */
  async keepTime(): Promise<void> {
    if (!this.#listening || this.ageMs <= SECOND) return;
    await this.#options.db.write(async (tx) => {
      const { now, ...watch } = await lockWatch(tx);
      await this.#save(
        tx,
        watch,
        afterRunning(watch, now, isGap(watch.watchedUntil, now) ? 'blind' : 'unknown'),
      );
    });
  }

  /** Stops advancing. Call it before heartbeats stop arriving. */
  stopListening(): void {
    this.#listening = false;
  }

  async leave(): Promise<void> {
    const identity = this.#identity;
    this.#identity = undefined;
    if (!identity) return;
    await this.#options.db.write((tx) =>
      tx.query.deleteFrom('stillhere_replicas').where('id', '=', identity.id).execute(),
    );
  }

  async #advance(
    tx: Transaction,
    { now, ...watch }: LockedWatch,
    identity: ReplicaIdentity,
    unwatched: boolean,
    excused: number[] = [],
  ): Promise<void> {
    const { watchedUntil } = watch;
    const gap = unwatched || isGap(watchedUntil, now) ? { startedAt: watchedUntil, endedAt: now } : undefined;
    await excuse(tx, excused, now);
    const hasNews = (await pruneExcuses(tx)) || excused.length > 0 || gap !== undefined;
    await this.#save(tx, watch, {
      ...afterRunning(watch, now, gap ? 'blind' : 'watched'),
      watchedUntil: now,
      gapVersion: watch.gapVersion + Number(hasNews),
    });
    await tx.query
      .insertInto('stillhere_replicas')
      .values({ ...identity, startedAt: now, seenAt: now })
      .onConflict((conflict) => conflict.column('id').doUpdateSet({ seenAt: now }))
      .execute();
    // Before the very first start no default timeout is stored, so that gap is never announced.
    if (gap) await recordGap(tx, this.#options.audit, gap, watch.timeoutMs ?? Infinity);
  }

  async #save(tx: Transaction, before: WatchTable, after: WatchTable): Promise<void> {
    await tx.query.updateTable('stillhere_watch').set(after).execute();
    await announceLag(tx, before.lagMs, after.lagMs);
    this.#lagMs = after.lagMs;
  }

  /** Replicas judge by the stored defaults, so they agree even while a new value rolls out. */
  async #applyDefaults(tx: Transaction, watch: WatchTable): Promise<void> {
    const { timeoutMs, graceMs } = this.#options.defaults;
    if (watch.timeoutMs === timeoutMs && watch.graceMs === graceMs) return;
    await tx.query.updateTable('stillhere_watch').set({ timeoutMs, graceMs }).execute();
    if (timeoutMs < (watch.timeoutMs ?? 0) || graceMs < (watch.graceMs ?? 0)) {
      const recheckBelowKey = sql<number>`(select coalesce(max(key), 0) + 1 from agents)`;
      await tx.query.updateTable('stillhere_watch').set({ recheckBelowKey }).execute();
    }
    const details = { timeoutSeconds: toSeconds(timeoutMs), graceSeconds: toSeconds(graceMs) };
    await this.#options.audit.append(tx, [
      { project: null, actor: SYSTEM_ACTOR, action: 'server.defaults_set', details },
    ]);
  }
}

/**
 * Whether another replica was watching just now. One that had only just started does not count, because a replica
 * that crashes and restarts quickly under new addresses would otherwise never record a gap.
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

/** Records that agents from this key up have been checked against the new defaults, unless another replica was first. */
export async function continueRecheck(tx: Transaction, from: number, recheckBelowKey: number): Promise<void> {
  await tx.query
    .updateTable('stillhere_watch')
    .set({ recheckBelowKey })
    .where('recheckBelowKey', '=', from)
    .execute();
}

export async function forgetReplicas(tx: Transaction, seenBefore = Number.MAX_SAFE_INTEGER): Promise<void> {
  await tx.query.deleteFrom('stillhere_replicas').where('seenAt', '<', seenBefore).execute();
}

export async function markRestored(tx: Transaction): Promise<void> {
  await tx.query.updateTable('stillhere_watch').set({ restoredAt: tx.engine.now() }).execute();
}
