import { type Database, readNow } from '../db/database.js';
import { Ingest } from '../ingest/ingest.js';
import { readBacklog } from '../reports/backlog.js';
import { hasUncoveredProject } from '../reports/coverage.js';
import type { Clock } from '../support/async/clock.js';
import type { Loop } from '../support/async/loop.js';
import { formatDuration, MINUTE, SECOND } from '../support/time.js';
import { STALLED_FROM_MS } from '../time/lag.js';
import type { Watch } from '../time/watch.js';

export interface HealthSources {
  db: Database;
  clock: Clock;
  watch: Pick<Watch, 'ageMs' | 'lagMs'>;
  ingest: Pick<Ingest, 'isOverloaded'>;
  loops: Record<'sweep' | 'routing' | 'delivery', Pick<Loop, 'ageMs'>>;
  /** The longest pause between two sweeps. */
  sweepMs: number;
}

const UNREADY_AFTER_MS = 5 * SECOND;
const LOOP_SLACK_MS = 10 * SECOND;
/** Longer than the longest backoff, so that a claim that keeps failing is never missed. */
const FAILURE_MEMORY_MS = 45 * SECOND;
const MAX_DELIVERY_AGE_MS = 5 * MINUTE;

/** Whether this replica is doing its work. `/readyz`, the watchdog, the metrics and the dashboard all ask here. */
export class Health {
  readonly #sources: HealthSources;
  #sweepFailedAt = -Infinity;

  constructor(sources: HealthSources) {
    this.#sources = sources;
  }

  /** Whether heartbeats sent here are being stored. */
  get isReady(): boolean {
    const { watch, ingest } = this.#sources;
    return watch.ageMs < UNREADY_AFTER_MS && !ingest.isOverloaded;
  }

  get lagMs(): number {
    return this.#sources.watch.lagMs;
  }

  get sweepAgeMs(): number {
    return this.#sources.loops.sweep.ageMs;
  }

  /** Called when an outage or a recovery could not be recorded. */
  noteSweepFailure(): void {
    this.#sweepFailedAt = this.#sources.clock.now();
  }

  /** What is wrong with this replica's own work, if anything. */
  findOwnStall(): string | undefined {
    const { clock, loops, sweepMs } = this.#sources;
    if (!this.isReady) return 'heartbeats cannot be stored';
    if (this.lagMs >= STALLED_FROM_MS) return `watched time has fallen ${formatDuration(this.lagMs)} behind`;
    if (this.sweepAgeMs > sweepMs + LOOP_SLACK_MS) return 'sweeps are not finishing';
    if (clock.now() - this.#sweepFailedAt < FAILURE_MEMORY_MS)
      return 'an outage or a recovery could not be recorded';
    if (Math.max(loops.routing.ageMs, loops.delivery.ageMs) > LOOP_SLACK_MS)
      return 'deliveries are not running';
    return undefined;
  }

  /** Why an outage might not be paged for at the moment, if there is a reason. */
  async findStall(): Promise<string | undefined> {
    const { db } = this.#sources;
    const own = this.findOwnStall();
    if (own) return own;
    if (await hasUncoveredProject(db)) return 'every channel that a project subscribed to outages is broken';
    const { oldestAt } = await readBacklog(db);
    const isOverdue = oldestAt !== null && (await readNow(db)) - oldestAt > MAX_DELIVERY_AGE_MS;
    return isOverdue ? 'a delivery has been pending for more than 5 minutes' : undefined;
  }
}
