import { type Expression, type RawBuilder, sql } from 'kysely';
import type { Database } from '../../db/database.js';
import { Batches } from '../../support/async/batcher.js';
import { type Clock, systemClock } from '../../support/async/clock.js';
import { groupBy, indexBy, pluck } from '../../support/collections.js';
import { Refusal } from '../../support/errors.js';
import { SECOND } from '../../support/time.js';
import { isUnlockedAmong, LOCKED, onceUnlocked, stillExisting } from '../locks.js';
import { credentialVersion } from './credential-version.js';

/** How far ahead of the clock a run of heartbeats within one millisecond can push `lastSeen`. */
export const MAX_LEAD_MS = SECOND;

/**
 * Always differs from the old value, since a change is what ends an episode. It follows the clock
 * back when that steps: a `lastSeen` left in the future would hide a death. A heartbeat that has waited counts from
 * its arrival, or its agent would seem to have outlived those that died with it.
 */
export function nextLastSeen(now: Expression<number>, waitedMs = 0): RawBuilder<number> {
  return sql`case when "lastSeen" - ${now} between ${sql.lit(-waitedMs)} and ${sql.lit(MAX_LEAD_MS - 1)}
    then "lastSeen" + 1 else ${now} - cast(${sql.lit(waitedMs)} as bigint) end`;
}

export interface StoredHeartbeat {
  key: number;
  timeoutMs: number | null;
  /** Not null while an episode is open, which makes this heartbeat a recovery. */
  downAt: number | null;
  runningSince: number | null;
}

export class Overtaken extends Refusal {
  constructor() {
    super('unavailable', 'The heartbeat was held up for too long to count. Send it again.');
  }
}

interface Arrival {
  key: number;
  /** The earliest that it can have been sent, and when it was read, by this process's clock. */
  at: number;
  readAt: number;
  /** It counts only if the credentials are still at this version. */
  version: number | undefined;
  outcome: Outcome;
}

const OVERTAKEN = Symbol('overtaken');

type Outcome = StoredHeartbeat | typeof LOCKED | typeof OVERTAKEN | undefined;

/** A heartbeat that waited longer than this may have been overtaken by its agent's outage. */
const LATE_AFTER_MS = SECOND;

/** Of heartbeats that have waited, finds those that are too old to show that their agents are alive. */
export type FindStale = <Late extends Pick<Arrival, 'key' | 'at'>>(late: Late[]) => Promise<Late[]>;

/** Group commit: heartbeats that arrive together share one statement. */
export class Heartbeats {
  readonly #db: Database;
  readonly #clock: Clock;
  readonly #batches = new Batches((arrivals: Arrival[]) => this.#store(arrivals));

  readonly #findStale: FindStale | undefined;
  readonly #locked = new Set<Arrival>();

  constructor(db: Database, clock = systemClock, findStale?: FindStale) {
    this.#db = db;
    this.#clock = clock;
    this.#findStale = findStale;
  }

  /** The agents whose heartbeats are waiting for a lock on their rows. */
  get lockedKeys(): number[] {
    return pluck([...this.#locked], 'key');
  }

  /** Resolves after the commit, to undefined if the agent is gone or the version is outdated. */
  async beat(key: number, at = this.#clock.now(), version?: number): Promise<StoredHeartbeat | undefined> {
    const arrival: Arrival = { key, at, readAt: this.#clock.now(), version, outcome: undefined };
    await this.#batches.join(arrival);
    const outcome = arrival.outcome === LOCKED ? await this.#onceUnlocked(arrival) : arrival.outcome;
    if (outcome === OVERTAKEN) throw new Overtaken();
    return outcome;
  }

  /** Throws if heartbeats cannot be stored. It changes nothing. */
  async probe(): Promise<void> {
    const { query, engine } = this.#db;
    const anyAgent = query.selectFrom('agents').select('key').limit(1).modifyEnd(engine.lockFreeRows);
    await query
      .updateTable('agents')
      .set({ lastSeen: sql.ref('lastSeen') })
      .where(engine.isAmong('key', anyAgent))
      .execute();
  }

  /** Waits for the heartbeats so far, except those to locked rows. */
  flush(): Promise<void> {
    return this.#batches.flush();
  }

  async #onceUnlocked(arrival: Arrival): Promise<Exclude<Outcome, typeof LOCKED>> {
    this.#locked.add(arrival);
    try {
      return await onceUnlocked(async () => {
        // Its agent is excused for as long as it waits for the lock, so it counts from now.
        arrival.readAt = this.#clock.now();
        await this.#batches.join(arrival);
        return arrival.outcome;
      });
    } finally {
      this.#locked.delete(arrival);
    }
  }

  async #store(arrivals: Arrival[]): Promise<void> {
    const lateIfBefore = this.#clock.now() - LATE_AFTER_MS;
    const late = arrivals.filter(({ at }) => at < lateIfBefore);
    if (late.length === 0) return this.#write(arrivals, 0);
    const overtaken = new Set([...(await this.#overtaken(late)), ...((await this.#findStale?.(late)) ?? [])]);
    for (const arrival of overtaken) arrival.outcome = OVERTAKEN;
    const now = this.#clock.now();
    const bySecondsWaited = groupBy(
      arrivals.filter((each) => !overtaken.has(each)),
      ({ readAt }) => Math.floor((now - readAt) / SECOND),
    );
    for (const [seconds, alike] of bySecondsWaited) await this.#write(alike, seconds * SECOND);
  }

  /**
   * Finds the heartbeats that were held up in this process while another replica confirmed their agent's outage.
   * Storing one would end that outage and then page for it again. Dropping it is safe once a third of the timeout
   * has passed, because a living agent has sent a newer one by then. A job has not, so its success always counts.
   */
  async #overtaken(late: Arrival[]): Promise<Arrival[]> {
    const { query, engine } = this.#db;
    const down = await query
      .selectFrom('agents')
      .select('key')
      .where(engine.isAnyOf('key', pluck(late, 'key')))
      .where('downAt', 'is not', null)
      .where('schedule', 'is', null)
      .execute();
    // Only a server marks an agent down. Without one, the library's database has no table of episodes.
    if (down.length === 0) return [];
    const rows = await query
      .selectFrom('agent_offline_alerts')
      .select(['agentKey', 'timeoutMs', 'openedAt', engine.now().as('now')])
      .where(engine.isAnyOf('agentKey', pluck(down, 'key')))
      .where('endedAt', 'is', null)
      .execute();
    const episodes = indexBy(rows, (row) => row.agentKey);
    return late.filter(({ key, at }) => {
      const open = episodes.get(key);
      return open && this.#clock.now() - at > Math.max(open.now - open.openedAt, open.timeoutMs / 3);
    });
  }

  async #write(arrivals: Arrival[], waitedMs: number): Promise<void> {
    const db = this.#db;
    const versions = new Set(pluck(arrivals, 'version'));
    versions.delete(undefined);
    const checks = [...versions].map((version) => sql`${credentialVersion} = ${version}`);
    const isCurrent = sql.join([sql`true`, ...checks], sql` and `);
    const { rows } = await db.retrying(() =>
      sql<StoredHeartbeat>`update agents set "lastSeen" = ${nextLastSeen(db.engine.now(), waitedMs)}
        where ${isUnlockedAmong(db, pluck(arrivals, 'key'))} and ${isCurrent}
        returning key, "timeoutMs", "downAt", "runningSince"`.execute(db.query),
    );
    const stored = indexBy(rows, (row) => row.key);
    for (const arrival of arrivals) arrival.outcome = stored.get(arrival.key);

    // A missed heartbeat with a cached credential needs no retry here: its caller looks the credential up again.
    const missed = arrivals.filter(({ outcome, version }) => outcome === undefined && version === undefined);
    if (missed.length === 0) return;
    if (rows.length === 0 && versions.size > 0) return this.#write(missed, waitedMs);
    const locked = await stillExisting(db, pluck(missed, 'key'));
    for (const arrival of missed) if (locked.has(arrival.key)) arrival.outcome = LOCKED;
  }
}
