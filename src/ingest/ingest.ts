import { Heartbeats, Overtaken, type StoredHeartbeat } from '../agents/heartbeats/group-commit.js';
import { SelfReports } from '../agents/heartbeats/self-reports.js';
import { type Signal } from '../detection/jobs/signals.js';
import type { Detection } from '../detection/services.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import type { Intake, Refusals } from '../time/watch.js';
import { Admission } from './admission.js';
import { type Credential, Identities, type Identity } from './identities.js';
import type { Ping } from './ping.js';
import { counts, isHeartbeat, needsOwnRow } from './ping.js';
import { RefusedPings } from './refused-pings.js';
import { SignalQueues } from './signal-queues.js';
import type { ThawOptions } from './thaw.js';
import { Thaw } from './thaw.js';

export interface Receipt {
  key: number;
  timeoutMs: number | null;
  created?: true;
}

export interface IngestOptions extends Detection, ThawOptions {
  log: Log;
}

const PLAIN_BEAT: Ping = { isPost: true };
/** How long the watch waits for signals. A long queue of them is one key's trouble. */
const SIGNAL_PATIENCE_MS = SECOND;

/** The success, if it needs a row of its own: it ends a run or an outage, or has output, a run id or an exit code. */
function notableSuccess({ runningSince, downAt }: StoredHeartbeat, ping: Ping): Signal | undefined {
  if (typeof ping.signal !== 'object') return undefined;
  return runningSince !== null || downAt !== null || needsOwnRow(ping) ? ping.signal : undefined;
}

/** Takes pings from HTTP and WebSocket alike. A revocation holds at once, on every replica. */
export class Ingest implements Intake {
  /** Counts since the start. They are plain numbers, because a metric's bookkeeping would slow every heartbeat. */
  stored = 0;
  refused = 0;
  readonly selfReports: SelfReports;
  readonly thaw: Thaw;
  readonly catchUp: Intake['catchUp'];
  readonly #options: IngestOptions;
  readonly #identities: Identities;
  readonly #heartbeats: Heartbeats;
  readonly #signals: SignalQueues;
  readonly #admission = new Admission();
  readonly #refusedPings: RefusedPings;
  #health: 'storing' | 'just failed' | 'failed earlier' = 'storing';

  constructor(options: IngestOptions) {
    const { db, audit, clock } = options;
    this.#options = options;
    this.catchUp = options.catchUp;
    this.selfReports = new SelfReports(db);
    this.#identities = new Identities(db, audit, clock);
    this.thaw = new Thaw(options);
    this.#heartbeats = new Heartbeats(db, clock, this.thaw.findStale);
    this.#signals = new SignalQueues(options);
    this.#refusedPings = new RefusedPings(this.#identities);
  }

  get isOverloaded(): boolean {
    return this.#admission.isOverloadedAt(this.#options.clock.now());
  }

  /** Resolves after the commit, to undefined if the credential is unknown. */
  beat(credential: Credential): Promise<Receipt | undefined> {
    return this.receive(credential, PLAIN_BEAT);
  }

  /** The same for any ping. A job's signals are as safe as heartbeats, because losing one would page falsely too. */
  async receive(credential: Credential, ping: Ping): Promise<Receipt | undefined> {
    const now = this.#options.clock.now();
    const refusal = this.#admission.enter(credential, ping, now);
    if (refusal) throw this.#refuse(credential, ping, refusal);
    const sentAfter = this.thaw.sentAfter(now);
    try {
      let agent = this.#identities.recall(credential, now);
      let beat =
        agent && counts(ping, agent) && isHeartbeat(ping)
          ? await this.#heartbeats.beat(agent.key, sentAfter, agent.version)
          : undefined;
      if (!agent || !beat) {
        agent = await this.#identities.identify(credential);
        if (!agent) return undefined;

        if (!counts(ping, agent) || !isHeartbeat(ping))
          return await this.#storeSignal(credential, agent, ping);
        beat = await this.#heartbeats.beat(agent.key, agent.created ? undefined : sentAfter);
        if (!beat) return undefined;
      }
      this.#health = 'storing';
      this.stored++;
      const { key, created } = agent;
      const success = notableSuccess(beat, ping);
      if (success) await this.#signals.store(credential, key, success);
      if (beat.downAt !== null) this.#options.db.events.emit('agentsReturned', [key]);
      if (ping.status) await this.selfReports.status(key, ping.status);
      return { key, timeoutMs: beat.timeoutMs, created };
    } catch (error) {
      const failure = this.#failure(error);
      throw failure.kind === 'unavailable' && !(failure instanceof Overtaken)
        ? this.#refuse(credential, ping, failure)
        : failure;
    } finally {
      this.#admission.leave(credential, ping);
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

  reportRefusals(record: (refusals: Refusals) => Promise<void>): Promise<void> {
    return this.#refusedPings.report(this.#heartbeats.lockedKeys, record);
  }

  async flush(): Promise<void> {
    await this.#flushHeartbeats();
    await this.#signals.flush();
  }

  /** Waits for the heartbeats that have arrived so far, and says whether they are being stored. */
  async isStoring(): Promise<boolean> {
    await this.#flushHeartbeats();
    await new Promise<void>((resolve) => {
      const cancel = this.#options.clock.after(SIGNAL_PATIENCE_MS, resolve);
      void this.#signals.flush().then(cancel).then(resolve);
    });
    if (this.#health === 'just failed') {
      this.#health = 'failed earlier';
    } else if (this.#health === 'failed earlier') {
      // An unready replica gets no heartbeats, so only a test write can show that storing works again.
      await this.#heartbeats.probe();
      if (this.#health === 'failed earlier') this.#health = 'storing';
    }
    return this.#health === 'storing';
  }

  async #flushHeartbeats(): Promise<void> {
    for (const stage of [this.#heartbeats, this.#identities, this.#heartbeats]) await stage.flush();
  }

  /** A ping that is no heartbeat. */
  async #storeSignal(credential: Credential, agent: Identity, ping: Ping): Promise<Receipt> {
    const { selfReports } = this;
    const [{ key, created }, { status, signal }] = [agent, ping];
    const receipt = { key, timeoutMs: null, created };
    if (!signal || !counts(ping, agent)) return receipt;
    if (signal === 'goodbye') await selfReports.goodbye(key);
    else await this.#signals.store(credential, key, signal);
    if (status) await selfReports.status(key, status);
    return receipt;
  }

  #failure(err: unknown): Refusal {
    if (err instanceof Refusal) return err;
    if (this.#health !== 'just failed') this.#options.log.error({ err }, 'Heartbeats could not be stored');
    this.#health = 'just failed';
    this.forgetCredentials();
    return new Refusal('unavailable', 'The heartbeat could not be stored. Send it again.');
  }

  #refuse(credential: Credential, ping: Ping, refusal: Refusal): Refusal {
    this.refused++;
    this.#refusedPings.note(credential, ping, refusal, this.#options.clock.now());
    return refusal;
  }
}
