import { SelfReports } from '../agents/heartbeats/self-reports.js';
import { AuditLog } from '../audit/log.js';
import { Executor } from '../automation/executor.js';
import { triggerRouter } from '../automation/firings.js';
import { type Database, readNow } from '../db/database.js';
import { drainOutbox } from '../db/outbox.js';
import { reencryptChannels } from '../delivery/channel-store.js';
import { Dispatcher } from '../delivery/dispatcher.js';
import type { Transport } from '../delivery/net/transport.js';
import type { EpisodeRow } from '../detection/episodes/episodes.js';
import { pruneEpisodes, pruneWatch } from '../detection/episodes/retention.js';
import { recordFailure } from '../detection/jobs/runs.js';
import { checkPools } from '../detection/pools/check.js';
import { Sweeper, type SweepResult } from '../detection/sweep/sweeper.js';
import { Ingest } from '../ingest/ingest.js';
import { queueSettled } from '../paging/flapping.js';
import { queueReminders } from '../paging/reminders.js';
import { pruneNotifications } from '../paging/retention.js';
import { subscriptionRouter } from '../paging/routing.js';
import type { Clock } from '../support/async/clock.js';
import { Loop, type LoopOptions } from '../support/async/loop.js';
import { Refusal } from '../support/errors.js';
import { newId } from '../support/ids.js';
import type { Keyring } from '../support/keyring.js';
import type { Log } from '../support/log.js';
import { HOUR, SECOND } from '../support/time.js';
import { MAX_ADVANCE_MS } from '../time/steady-time.js';
import { Watch } from '../time/watch.js';
import { Timelines } from '../time/watched-time.js';
import { Metrics } from './metrics.js';
import type { ReplicaSettings } from './settings.js';

export interface ReplicaOptions {
  db: Database;
  keyring: Keyring;
  transport: Transport;
  settings: ReplicaSettings;
  clock: Clock;
  log: Log;
  /** Resolves once the connections made so far have been accepted. */
  catchUp?: () => Promise<void>;
}

const SWEEP_SPACING_MS = 100;
/** A timer can fire just before the database's clock reaches the deadline, which would cost a whole spacing. */
const TIMER_SLACK_MS = 2;
/** While sweeps overflow, they share an advance of the watch, and their events are taken together. */
const STORM_SPACING_MS = 100;
const UNREADY_AFTER_MS = 5 * SECOND;

/** One server process, less its sockets: the services, and the loops that drive them. */
export class Replica {
  readonly db: Database;
  readonly clock: Clock;
  readonly keyring: Keyring;
  readonly settings: ReplicaSettings;
  readonly audit: AuditLog;
  readonly timelines: Timelines;
  readonly ingest: Ingest;
  readonly selfReports: SelfReports;
  readonly dispatcher: Dispatcher;
  readonly metrics: Metrics;
  readonly loops: Record<'watch' | 'sweep' | 'pools' | 'routing' | 'rules' | 'delivery' | 'pruning', Loop>;
  readonly #id = newId('replica');
  readonly #log: Log;
  /** Counts each error, which is an outage or a recovery left for later. */
  readonly #sweepLog: Log;
  readonly #catchUp: ReplicaOptions['catchUp'];
  readonly #watch: Watch;
  readonly #sweeper: Sweeper;
  readonly #executor: Executor;
  #publicUrl = '';
  #advancedAt = -Infinity;
  #sweepFailedAt = -Infinity;
  #refusalsRecorded = 0;
  #listening = false;
  #spacingMs = 0;

  constructor({ db, keyring, transport, settings, clock, log, catchUp }: ReplicaOptions) {
    this.#catchUp = catchUp;
    this.db = db;
    this.keyring = keyring;
    this.settings = settings;
    this.clock = clock;
    this.#log = log;
    const audit = new AuditLog(keyring);
    const timelines = new Timelines(settings.defaults);
    this.audit = audit;
    this.timelines = timelines;
    this.selfReports = new SelfReports(db);
    this.#watch = new Watch(db, audit, settings.defaults);
    this.metrics = new Metrics(settings.metricsPrefix, {
      db,
      timelines,
      sweepAgeMs: () => this.loops.sweep.ageMs,
      isReady: () => this.isReady,
    });
    this.ingest = new Ingest({
      db,
      audit,
      selfReports: this.selfReports,
      clock,
      log,
      onStored: () => this.metrics.heartbeats.stored++,
      onRefused: () => this.metrics.heartbeats.refused++,
      onReturn: (key) => this.noteReturn(key),
      onDeadline: () => this.loops.sweep.wake(),
      onFailure: async (key, signal) =>
        this.#onEpisodes(await db.write((tx) => recordFailure(tx, audit, timelines, key, signal))),
    });
    this.#sweepLog = {
      info: log.info.bind(log),
      warn: log.warn.bind(log),
      error: (...args: Parameters<Log['error']>) => {
        this.#sweepFailedAt = clock.now();
        this.metrics.sweepFailures.inc();
        log.error(...args);
      },
    };
    this.#sweeper = new Sweeper({
      db,
      audit,
      timelines,
      clock,
      log: this.#sweepLog,
      intervalMs: settings.sweepMs,
      maxNewEpisodes: settings.maxEpisodesPerSweep,
      ephemeralRetentionMs: settings.ephemeralRetentionMs,
      onOpened: (episodes) => this.#onEpisodes(episodes),
      onEvents: () => this.#onEpisodes([]),
    });
    this.#executor = new Executor({
      db,
      audit,
      log,
      onFired: (project, outcome) => this.metrics.firings.inc({ project, outcome }),
    });
    this.dispatcher = new Dispatcher({
      db,
      keyring,
      transport,
      clock,
      log,
      audit,
      timelines,
      replicaId: this.#id,
      publicUrl: () => this.#publicUrl,
      onSent: ({ type }, { outcome }) => {
        this.metrics.sends.inc({ type, outcome });
        // Its next send may now be due sooner than the next look.
        this.loops.delivery.wake();
      },
    });

    const loop = (name: string, intervalMs: number, round: LoopOptions['round'], spacingMs?: number): Loop =>
      new Loop({ name, intervalMs, round, spacingMs, clock, log });
    this.loops = {
      watch: loop('The watch', SECOND, async () => {
        await this.advanceWatch();
        // Other replicas and the library add agents too.
        this.loops.sweep.wake((await this.#sweeper.untilNextLook()) + TIMER_SLACK_MS);
      }),
      sweep: loop(
        'The sweep',
        settings.sweepMs,
        async () =>
          (await this.sweep()).more ? 'more' : (await this.#sweeper.untilNextLook()) + TIMER_SLACK_MS,
        SWEEP_SPACING_MS,
      ),
      pools: loop('The check of pools', Math.max(SECOND, settings.sweepMs), async () => {
        const startedAt = clock.now();
        await this.checkPools();
        // Counting very large pools takes a twentieth of the time at most.
        return Math.max(SECOND, 20 * (clock.now() - startedAt));
      }),
      routing: loop('Routing', SECOND, async () => ((await this.route()) > 0 ? this.#spacingMs : undefined)),
      rules: loop('Rules', SECOND, async () => ((await this.runRules()) > 0 ? this.#spacingMs : undefined)),
      delivery: loop('Delivery', SECOND, () => this.dispatcher.dispatch()),
      pruning: loop('Pruning', HOUR, async () => ((await this.prune()) ? 'more' : undefined)),
    };
  }

  /** Whether heartbeats sent here are being stored. */
  get isReady(): boolean {
    return this.#listening && this.clock.now() - this.#advancedAt < UNREADY_AFTER_MS;
  }

  /** Time since a sweep last had to leave an agent for later. */
  get sweepFailureAgeMs(): number {
    return this.clock.now() - this.#sweepFailedAt;
  }

  /** Throws if the secret is not the database's. */
  prepare(): Promise<void> {
    return this.audit.checkSecret(this.db);
  }

  /** Finishes a rotation and starts counting silence. Call it once heartbeats can arrive. */
  async join(address: string, publicUrl = `http://${address}`): Promise<void> {
    this.#publicUrl = publicUrl;
    await this.db.write((tx) => this.audit.adoptSecret(tx));
    await this.db.write((tx) => reencryptChannels(tx, this.keyring));
    await this.#watch.join({ id: this.#id, address });
    this.#listening = true;
    this.#advancedAt = this.clock.now();
  }

  startLoops(): void {
    for (const loop of Object.values(this.loops)) loop.start();
  }

  /** Stops counting silence. Call it before heartbeats stop arriving. */
  stopWatching(): void {
    this.#listening = false;
  }

  /** Finishes the work in hand. What is left stays in the database for the next replica. */
  async stop(): Promise<void> {
    this.stopWatching();
    await Promise.all([this.dispatcher.stop(), ...Object.values(this.loops).map((loop) => loop.stop())]);
    await this.ingest.settled();
    await this.selfReports.settled();
    await this.#watch.leave();
  }

  /** Has the agent's open episode, if any, ended without waiting for the next scan. */
  noteReturn(agentKey: number): void {
    this.#sweeper.noteReturn(agentKey);
    this.loops.sweep.wake();
  }

  async advanceWatch(): Promise<void> {
    const startedAt = this.clock.now();
    if (this.#listening) {
      await this.#catchUp?.().catch((error: unknown) => {
        // A shutdown cuts the connection.
        if (this.#listening) throw error;
      });
    }
    if (!(await this.ingest.isStoring()) || !this.#listening) return;
    // Advances that each lag can still follow one another closely, which would hide the lag.
    const lagged = this.clock.now() - startedAt > MAX_ADVANCE_MS;
    const { refused } = this.metrics.heartbeats;
    await this.#watch.advance(lagged || refused > this.#refusalsRecorded).catch((error: unknown) => {
      this.ingest.forgetCredentials();
      throw error;
    });
    this.#refusalsRecorded = refused;
    this.#advancedAt = this.clock.now();
  }

  async sweep(): Promise<SweepResult> {
    const stopTimer = this.metrics.sweepDuration.startTimer();
    if (this.clock.now() - this.#advancedAt >= this.#spacingMs) await this.advanceWatch();
    const result = await this.#sweeper.sweep();
    this.#spacingMs = result.more ? STORM_SPACING_MS : 0;
    stopTimer();
    return result;
  }

  async checkPools(): Promise<void> {
    const episodes = await checkPools({
      db: this.db,
      audit: this.audit,
      timelines: this.timelines,
      log: this.#sweepLog,
    });
    if (episodes.length > 0) this.#onEpisodes(episodes);
  }

  /** Turns one batch of events into deliveries, and says how many it took. */
  async route(): Promise<number> {
    const routed =
      (await drainOutbox(this.db, subscriptionRouter(this.timelines), this.#log)) +
      (await queueReminders(this.db)) +
      (await queueSettled(this.db, this.timelines));
    if (routed > 0) this.loops.delivery.wake();
    return routed;
  }

  /** Takes one batch of triggers and one of each rule's firings, and says how many that was. */
  async runRules(): Promise<number> {
    const taken = (await drainOutbox(this.db, triggerRouter, this.#log)) + (await this.#executor.runOnce());
    if (taken > 0) this.loops.delivery.wake();
    return taken;
  }

  /** Sends everything that is due, and waits for the answers. */
  async deliver(): Promise<void> {
    await this.dispatcher.dispatch();
    await this.dispatcher.idle();
  }

  /** Removes one batch of what has outlived its retention, and says whether more may be left. */
  async prune(): Promise<boolean> {
    const { db, settings } = this;
    const now = await readNow(db);
    const cutoff = now - settings.episodeRetentionMs;
    if ((await pruneEpisodes(db, cutoff)) || (await pruneNotifications(db, cutoff))) return true;
    await pruneWatch(db, now, cutoff);
    try {
      return await this.audit.prune(db, now - settings.auditRetentionMs);
    } catch (err) {
      // A log that was tampered with stays so: trying again each second would only fill ours.
      if (!(err instanceof Refusal)) throw err;
      this.#log.error(err.message);
      return false;
    }
  }

  /** After a commit that opened or ended these, or queued other events. */
  #onEpisodes(episodes: EpisodeRow[]): void {
    for (const { project, endedAt } of episodes)
      if (endedAt === null) this.metrics.offlineDetected.inc({ project });
    this.loops.routing.wake(this.#spacingMs);
    this.loops.rules.wake(this.#spacingMs);
  }
}
