import { reviewFullness } from '../access/quotas/fullness.js';
import { AuditLog } from '../audit/log.js';
import { Executor } from '../automation/executor.js';
import { triggerRouter } from '../automation/firings.js';
import type { Database } from '../db/database.js';
import { drainOutbox } from '../db/outbox.js';
import { reencryptChannels } from '../delivery/channel-store.js';
import { Dispatcher } from '../delivery/dispatcher.js';
import type { Transport } from '../delivery/net/transport.js';
import { checkPools } from '../detection/pools/check.js';
import type { Detection } from '../detection/services.js';
import type { SweepResult } from '../detection/sweep/sweeper.js';
import { Sweeper } from '../detection/sweep/sweeper.js';
import { Ingest } from '../ingest/ingest.js';
import { outages } from '../paging/outages/opening.js';
import { Router } from '../paging/router.js';
import { prepareDraft } from '../paging/threads/drafting.js';
import type { Clock } from '../support/async/clock.js';
import type { LoopOptions } from '../support/async/loop.js';
import { Loop } from '../support/async/loop.js';
import { newId } from '../support/ids.js';
import type { Keyring } from '../support/keyring.js';
import type { Log } from '../support/log.js';
import { HOUR, MINUTE, SECOND } from '../support/time.js';
import { readMoment } from '../time/steady-time.js';
import { Watch } from '../time/watch.js';
import { WatchClock } from '../time/watched-time.js';
import { Health } from './health.js';
import { Metrics } from './metrics.js';
import { prune } from './pruning.js';
import type { ReplicaSettings } from './settings.js';

export interface ReplicaOptions {
  db: Database;
  keyring: Keyring;
  transport: Transport;
  settings: ReplicaSettings;
  clock: Clock;
  log: Log;
  /** Where users reach the server, with no trailing slash. */
  publicUrl: () => string;
  /** Resolves once the connections made so far have been accepted. */
  catchUp: () => Promise<void>;
}

const SWEEP_SPACING_MS = 100;

/** One server process, less its sockets. It builds the services, gives them loops, and wakes those after a commit. */
export class Replica {
  readonly audit: AuditLog;
  readonly watchClock: WatchClock;
  readonly detection: Detection;
  readonly ingest: Ingest;
  readonly watch: Watch;
  readonly dispatcher: Dispatcher;
  readonly health: Health;
  readonly metrics: Metrics;
  readonly loops: Record<
    'pulse' | 'time' | 'watch' | 'sweep' | 'pools' | 'routing' | 'rules' | 'delivery' | 'pruning' | 'quotas',
    Loop
  >;
  readonly #id = newId('replica');
  readonly #options: ReplicaOptions;

  readonly #sweeper: Sweeper;
  readonly #router: Router;
  readonly #executor: Executor;

  constructor(options: ReplicaOptions) {
    const { db, keyring, settings, clock, log } = options;
    const audit = new AuditLog(keyring);
    const watchClock = new WatchClock(settings.defaults);
    const onFailure: Detection['onFailure'] = (details, message) => {
      log.error(details, message);
      this.health.noteSweepFailure();
      this.metrics.sweepFailures.inc();
    };
    const detection = { db, audit, watchClock, outages, onFailure };
    const ingest = new Ingest({ ...options, ...detection });
    const watch = new Watch({ db, audit, clock, defaults: settings.defaults, intake: ingest });
    const sweeper = new Sweeper({
      ...detection,
      watch,
      clock,
      intervalMs: settings.sweepMs,
      maxNewEpisodes: settings.maxEpisodesPerSweep,
      ephemeralRetentionMs: settings.ephemeralRetentionMs,
    });
    this.#options = options;
    this.detection = detection;
    this.#sweeper = sweeper;
    this.#router = new Router({ db, audit, watchClock, log });
    this.#executor = new Executor({ db, audit, log });
    this.audit = audit;
    this.watchClock = watchClock;
    this.ingest = ingest;
    this.watch = watch;
    this.dispatcher = new Dispatcher({
      ...options,
      audit,
      replicaId: this.#id,
      prepare: (channel) => prepareDraft(db, watchClock, channel),
    });
    const loops = this.#createLoops();
    this.loops = loops;
    this.health = new Health({ db, clock, watch, ingest, loops, sweepMs: settings.sweepMs });
    this.metrics = new Metrics(settings.metricsPrefix, { db, watchClock, ingest, health: this.health });

    db.events
      .on('deadlinesChanged', () => loops.sweep.wake())
      .on('agentsReturned', (keys) => sweeper.noteReturns(keys))
      .on('agentsReturned', () => loops.sweep.wake())
      .on('outboxFilled', () => loops.routing.wake(sweeper.spacingMs))
      .on('outboxFilled', () => loops.rules.wake(sweeper.spacingMs))
      .on('deliveriesReady', () => loops.delivery.wake())
      // The channel's next send may now be due before the loop's next round.
      .on('sendRecorded', () => loops.delivery.wake());
  }

  /** Throws if the secret is not the database's. */
  prepare(): Promise<void> {
    return this.audit.checkSecret(this.#options.db);
  }

  /** Finishes a rotation of the secret, and starts watching. Call it once heartbeats can arrive. */
  async join(address: string): Promise<void> {
    const { db, keyring } = this.#options;
    await db.write((tx) => this.audit.adoptSecret(tx));
    await db.write((tx) => reencryptChannels(tx, keyring));
    await this.watch.join({ id: this.#id, address });
  }

  startLoops(): void {
    for (const loop of Object.values(this.loops)) loop.start();
  }

  /** Finishes the work in hand. What is left stays in the database for the next replica. */
  async stop(): Promise<void> {
    this.watch.stopListening();
    await Promise.all([this.dispatcher.stop(), ...Object.values(this.loops).map((loop) => loop.stop())]);
    await this.ingest.flush();
    await this.ingest.selfReports.flush();
    await this.watch.leave();
  }

  // Each of these is one round of a loop, so that tests can run it without waiting.

  async sweep(): Promise<SweepResult> {
    const stopTimer = this.metrics.sweepDuration.startTimer();
    const result = await this.#sweeper.sweep();
    stopTimer();
    return result;
  }

  checkPools(): Promise<void> {
    return checkPools(this.detection);
  }

  /** Turns one batch of events, reviews and reminders into deliveries, and says how much that was. */
  route(): Promise<number> {
    return this.#router.route();
  }

  /** Takes one batch of triggers and one of each rule's firings, and says how many that was. */
  async runRules(): Promise<number> {
    const { db, log } = this.#options;
    const triggers = await drainOutbox(db, triggerRouter, (await readMoment(db)).steady, log);
    return triggers + (await this.#executor.runOnce());
  }

  /** Sends everything that is due, and waits for the answers. */
  async deliver(): Promise<void> {
    await this.dispatcher.dispatch();
    await this.dispatcher.idle();
  }

  prune(): Promise<boolean> {
    const { db, settings, log } = this.#options;
    return prune(db, this.audit, settings, log);
  }

  #createLoops(): Replica['loops'] {
    const { settings, clock, log } = this.#options;
    const sweeper = this.#sweeper;
    const loop = (name: string, intervalMs: number, round: LoopOptions['round'], spacingMs?: number): Loop =>
      new Loop({ name, intervalMs, round, spacingMs, clock, log });
    const sweep = async (): Promise<'more' | number> =>
      (await this.sweep()).more ? 'more' : sweeper.untilNextCheck();
    return {
      pulse: loop('The pulse', SECOND, async () => this.ingest.thaw.pulse()),
      time: loop('Keeping time', SECOND, () => this.watch.keepTime()),
      watch: loop('The watch', SECOND, async () => {
        await this.watch.advance();
        // Holds and stable periods run out as the watch advances.
        this.loops.routing.wake(sweeper.spacingMs);
        // Other replicas and the library change deadlines too, and their commits wake nothing here.
        this.loops.sweep.wake(await sweeper.untilNextCheck());
      }),
      sweep: loop('The sweep', settings.sweepMs, sweep, SWEEP_SPACING_MS),
      pools: loop('The check of pools', Math.max(SECOND, settings.sweepMs), async () => {
        const startedAt = clock.now();
        await this.checkPools();
        // Counting very large pools may take a twentieth of the time at most.
        return Math.max(SECOND, 20 * (clock.now() - startedAt));
      }),
      routing: loop('Routing', SECOND, async () =>
        (await this.route()) > 0 ? sweeper.spacingMs : undefined,
      ),
      rules: loop('Rules', SECOND, async () => ((await this.runRules()) > 0 ? sweeper.spacingMs : undefined)),
      delivery: loop('Delivery', SECOND, () => this.dispatcher.dispatch()),
      quotas: loop('The review of quotas', MINUTE, () => reviewFullness(this.#options.db)),
      pruning: loop('Pruning', HOUR, async () => ((await this.prune()) ? 'more' : undefined)),
    };
  }
}
