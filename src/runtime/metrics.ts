import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { projectIds } from '../agents/projects.js';
import type { Database } from '../db/database.js';
import { countBrokenChannels } from '../delivery/channel-health.js';
import { countConditions, NO_AGENTS } from '../detection/fleet/counts.js';
import type { Ingest } from '../ingest/ingest.js';
import { readBacklog } from '../reports/backlog.js';
import { toSeconds } from '../support/time.js';
import type { WatchClock } from '../time/watched-time.js';
import type { Health } from './health.js';

export interface MetricSources {
  db: Database;
  watchClock: WatchClock;
  health: Health;
  ingest: Pick<Ingest, 'stored' | 'refused'>;
}

/** Counters are this replica's own. Gauges about agents and deliveries are the same on every replica. */
export class Metrics {
  readonly sweepDuration: Histogram;
  readonly sweepFailures: Counter;
  readonly #offlineDetected: Counter<'project'>;
  readonly #registry = new Registry();
  readonly #sources: MetricSources;
  readonly #agents: Gauge<'project' | 'state'>;
  readonly #heartbeats: Counter<'outcome'>;
  readonly #ready: Gauge;
  readonly #lag: Gauge;
  readonly #sweepAge: Gauge;
  readonly #pending: Gauge;
  readonly #oldestPending: Gauge;
  readonly #broken: Gauge;

  constructor(prefix: string, sources: MetricSources) {
    this.#sources = sources;
    const named = (name: string, help: string): { name: string; help: string; registers: Registry[] } => ({
      name: `${prefix}_${name}`,
      help,
      registers: [this.#registry],
    });
    this.#offlineDetected = new Counter({
      ...named('agents_offline_detected_total', 'Outages confirmed.'),
      labelNames: ['project'],
    });
    const sends = new Counter({
      ...named('sends_total', 'Requests made to channels.'),
      labelNames: ['type', 'outcome'],
    });
    this.sweepDuration = new Histogram(named('sweep_duration_seconds', 'How long sweeps take.'));
    this.sweepFailures = new Counter(
      named('sweep_failures_total', 'Outages and recoveries that a sweep failed to record.'),
    );
    const firings = new Counter({
      ...named('rule_firings_total', 'Firings of rules.'),
      labelNames: ['project', 'outcome'],
    });
    this.#agents = new Gauge({ ...named('agents', 'Agents by state.'), labelNames: ['project', 'state'] });
    this.#heartbeats = new Counter({
      ...named('heartbeats_total', 'Heartbeats stored, or refused with 429 or 503.'),
      labelNames: ['outcome'],
    });
    this.#broken = new Gauge(named('channels_broken', 'Channels that a person must fix.'));
    this.#ready = new Gauge(named('ready', '1 while this replica can store heartbeats.'));
    this.#lag = new Gauge(
      named('watch_lag_seconds', 'How far watched time has lately fallen behind real time.'),
    );
    this.#sweepAge = new Gauge(named('sweep_age_seconds', 'Time since this replica last finished a sweep.'));
    this.#pending = new Gauge(named('deliveries_pending', 'Deliveries that no receiver has taken yet.'));
    this.#oldestPending = new Gauge(
      named('oldest_pending_delivery_age_seconds', 'Age of the oldest of those that is overdue, or 0.'),
    );

    sources.db.events
      .on('sendRecorded', (send) => sends.inc(send))
      .on('ruleFired', (firing) => firings.inc(firing))
      .on('episodesOpened', (episodes) => {
        for (const { project } of episodes) this.#offlineDetected.inc({ project });
      });
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  async render(): Promise<string> {
    try {
      await this.#readDatabase();
    } catch (error) {
      // With the database down, the replica's own series matter most. The others are left out rather than stale.
      if (!this.#sources.db.engine.isOutage(error)) throw error;
      for (const gauge of [this.#pending, this.#oldestPending, this.#broken]) gauge.remove();
      this.#agents.reset();
    }
    const { health, ingest } = this.#sources;
    this.#ready.set(Number(health.isReady));
    this.#lag.set(toSeconds(health.lagMs));
    this.#sweepAge.set(toSeconds(health.sweepAgeMs));
    this.#heartbeats.reset();
    for (const outcome of ['stored', 'refused'] as const) this.#heartbeats.inc({ outcome }, ingest[outcome]);
    return this.#registry.metrics();
  }

  async #readDatabase(): Promise<void> {
    const { db, watchClock } = this.#sources;
    const watched = await watchClock.current(db);
    const counts = await countConditions(db, watched);
    for (const project of await projectIds(db)) {
      // A series that starts at 0 lets `increase()` see the first outage.
      this.#offlineDetected.inc({ project }, 0);
      const { late, down, ...others } = counts.get(project) ?? NO_AGENTS;
      for (const [state, count] of Object.entries({ ...others, offline: late + down }))
        this.#agents.set({ project, state }, count);
    }
    const { pending, oldestAt } = await readBacklog(db);
    this.#pending.set(pending);
    this.#broken.set(await countBrokenChannels(db));
    this.#oldestPending.set(toSeconds(Math.max(0, watched.now - (oldestAt ?? Infinity))));
  }
}
