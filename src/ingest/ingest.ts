import type { StoredStatus } from '../agents/fields.js';
import { Heartbeats, Overtaken, type StoredHeartbeat } from '../agents/heartbeats/group-commit.js';
import { SelfReports } from '../agents/heartbeats/self-reports.js';
import { recordFailure, recordSignals, type Signal } from '../detection/jobs/signals.js';
import type { Detection } from '../detection/services.js';
import { Batches } from '../support/async/batcher.js';
import type { Clock } from '../support/async/clock.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import type { Intake } from '../time/watch.js';
import { type Credential, Identities, type Identity } from './identities.js';

export interface Ping {
  isPost: boolean;
  status?: StoredStatus;
  /** Without one it is a bare heartbeat, which ends no run. */
  signal?: Signal | 'goodbye';
}

export interface Receipt {
  key: number;
  timeoutMs: number | null;
  created?: true;
}

export interface IngestOptions extends Detection {
  clock: Clock;
  log: Log;
  /** Resolves once the connections made so far have been accepted. */
  catchUp: () => Promise<void>;
}

const PLAIN_BEAT: Ping = { isPost: true };
export const MAX_WAITING = 50_000;
/** A replica that keeps refusing heartbeats must turn unready, because other replicas go on counting that time. */
const OVERLOADED_FOR_MS = 2 * SECOND;

function isHeartbeatOf({ postOnly }: Identity, { isPost, signal }: Ping): boolean {
  return (isPost || !postOnly) && (!signal || (signal !== 'goodbye' && signal.kind === 'success'));
}

/** The success, if it needs a row of its own: it ends a run or an outage, or has output, a run id or an exit code. */
function notableSuccess({ runningSince, downAt }: StoredHeartbeat, { signal }: Ping): Signal | undefined {
  if (typeof signal !== 'object') return undefined;
  return runningSince !== null || downAt !== null || signal.output || signal.runId || signal.exitCode === 0
    ? signal
    : undefined;
}

/** Takes pings from HTTP and WebSocket alike. A revocation holds at once, on every replica. */
export class Ingest implements Intake {
  /** Counts since the start. They are plain numbers, because a metric's bookkeeping would slow every heartbeat. */
  stored = 0;
  refused = 0;
  readonly selfReports: SelfReports;
  readonly catchUp: Intake['catchUp'];
  readonly #options: IngestOptions;
  readonly #identities: Identities;
  readonly #heartbeats: Heartbeats;
  readonly #signals: Batches<{ key: number; signal: Signal }, void>;
  #waiting = 0;
  #shedAt = -Infinity;
  #health: 'storing' | 'just failed' | 'failed earlier' = 'storing';

  constructor(options: IngestOptions) {
    const { db, audit, clock } = options;
    this.#options = options;
    this.catchUp = options.catchUp;
    this.selfReports = new SelfReports(db);
    this.#identities = new Identities(db, audit, clock);
    this.#heartbeats = new Heartbeats(db, clock);
    this.#signals = new Batches((signals) => db.write((tx) => recordSignals(tx, signals)));
  }

  /** Resolves after the commit, to undefined if the credential is unknown. */
  beat(credential: Credential): Promise<Receipt | undefined> {
    return this.receive(credential, PLAIN_BEAT);
  }

  /** The same for any ping. A job's signals are as safe as heartbeats, because losing one would page falsely too. */
  async receive(credential: Credential, ping: Ping): Promise<Receipt | undefined> {
    const arrivedAt = this.#options.clock.now();
    if (this.#waiting >= MAX_WAITING) {
      this.#shedAt = arrivedAt;
      throw this.#refuse('The server is overloaded.');
    }
    this.#waiting++;
    try {
      let agent = this.#identities.recall(credential, arrivedAt);
      let beat =
        agent && isHeartbeatOf(agent, ping)
          ? await this.#heartbeats.beat(agent.key, arrivedAt, agent.version)
          : undefined;
      if (!agent || !beat) {
        agent = await this.#identities.identify(credential);
        if (!agent) return undefined;

        if (!isHeartbeatOf(agent, ping)) return await this.#storeSignal(agent, ping);
        beat = await this.#heartbeats.beat(agent.key, agent.created ? undefined : arrivedAt);
        if (!beat) return undefined;
      }
      this.#health = 'storing';
      this.stored++;
      const { key, created } = agent;
      const success = notableSuccess(beat, ping);
      if (success) await this.#signals.join({ key, signal: success });
      if (beat.downAt !== null) this.#options.db.events.emit('agentsReturned', [key]);
      if (ping.status) await this.selfReports.status(key, ping.status);
      return { key, timeoutMs: beat.timeoutMs, created };
    } catch (error) {
      throw this.#failure(error);
    } finally {
      this.#waiting--;
    }
  }

  isEnrolmentKey(hash: string): Promise<boolean> {
    return this.#identities.isEnrolmentKey(hash).catch((error: unknown) => {
      throw this.#failure(error);
    });
  }

  /** A database that was out of reach may come back from a backup, and give an agent's key to another. */
  forgetCredentials(): void {
    this.#identities.forgetAll();
  }

  async flush(): Promise<void> {
    for (const stage of [this.#heartbeats, this.#identities, this.#heartbeats, this.#signals])
      await stage.flush();
  }

  /** Waits for the heartbeats that have arrived so far, and says whether they are being stored. */
  async isStoring(): Promise<boolean> {
    await this.flush();
    if (this.#health === 'just failed') {
      this.#health = 'failed earlier';
    } else if (this.#health === 'failed earlier') {
      // An unready replica gets no heartbeats, so only a test write can show that storing works again.
      await this.#heartbeats.probe();
      if (this.#health === 'failed earlier') this.#health = 'storing';
    }
    return this.#health === 'storing' && this.#options.clock.now() - this.#shedAt >= OVERLOADED_FOR_MS;
  }

  /** A ping that is no heartbeat. */
  async #storeSignal(
    { key, postOnly, created }: Identity,
    { isPost, status, signal }: Ping,
  ): Promise<Receipt> {
    const { selfReports } = this;
    const receipt = { key, timeoutMs: null, created };
    if (!signal || (postOnly && !isPost)) return receipt;
    if (signal === 'goodbye') await selfReports.goodbye(key);
    else if (signal.kind === 'failure')
      await this.#options.db.write((tx) => recordFailure(tx, this.#options, key, signal));
    else await this.#signals.join({ key, signal });
    if (status) await selfReports.status(key, status);
    return receipt;
  }

  #failure(err: unknown): unknown {
    if (err instanceof Overtaken || (err instanceof Refusal && err.kind !== 'unavailable')) return err;
    if (this.#health !== 'just failed') this.#options.log.error({ err }, 'Heartbeats could not be stored');
    this.#health = 'just failed';
    this.forgetCredentials();
    return this.#refuse('The heartbeat could not be stored.');
  }

  #refuse(reason: string): Refusal {
    this.refused++;
    return new Refusal('unavailable', `${reason} Send it again.`);
  }
}
