import { Heartbeats, Overtaken, type StoredHeartbeat } from '../agents/heartbeats/group-commit.js';
import { SelfReports } from '../agents/heartbeats/self-reports.js';
import { type Signal } from '../detection/jobs/signals.js';
import type { Detection } from '../detection/services.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import type { Intake, Refusals } from '../time/watch.js';
import { Admission } from './admission.js';
import { type Credential, Identities, type Identity, type SecretKind } from './identities.js';
import { IgnoredParts } from './ignored-parts.js';
import { isSurelyHeartbeat, meaningOf } from './meaning.js';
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
  /** What was not understood. */
  ignored?: string[];
}

export interface IngestOptions extends Detection, ThawOptions {
  log: Log;
}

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
  readonly #ignored: IgnoredParts;
  #health: 'storing' | 'just failed' | 'failed earlier' = 'storing';

  constructor(options: IngestOptions) {
    const { db, audit, clock } = options;
    this.#options = options;
    this.catchUp = options.catchUp;
    this.selfReports = new SelfReports(db);
    this.#ignored = new IgnoredParts(this.selfReports);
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
  beat(credential: Credential, ignored?: string[]): Promise<Receipt | undefined> {
    return this.receive(credential, { isPost: true, ignored });
  }

  /** The same for any ping. A job's signals are as safe as heartbeats, because losing one would page falsely too. */
  async receive(credential: Credential, ping: Ping): Promise<Receipt | undefined> {
    const now = this.#options.clock.now();
    const refusal = this.#admission.enter(credential, ping, now);
    if (refusal) throw this.#refuse(credential, ping, refusal);
    const sentAfter = this.thaw.sentAfter(now);
    try {
      const cached = this.#identities.recall(credential, now);
      if (cached && isSurelyHeartbeat(ping, cached)) {
        const beat = await this.#heartbeats.beat(cached.key, sentAfter, cached.version);
        if (beat) return await this.#storeRest(credential, cached, ping, beat);
      }
      const agent = await this.#identities.identify(credential);
      if (!agent) return undefined;
      const meant = await meaningOf(this.#options, ping, agent);
      if (!counts(meant, agent) || !isHeartbeat(meant))
        return await this.#storeRest(credential, agent, meant);
      // A ping has arrived only once its body has, however long that took.
      const at = ping.readBody ? this.thaw.sentAfter(this.#options.clock.now()) : sentAfter;
      const beat = await this.#heartbeats.beat(agent.key, agent.created ? undefined : at);
      return beat && (await this.#storeRest(credential, agent, meant, beat));
    } catch (error) {
      const failure = this.#failure(error);
      throw failure.kind === 'unavailable' && !(failure instanceof Overtaken)
        ? this.#refuse(credential, ping, failure)
        : failure;
    } finally {
      this.#admission.leave(credential, ping);
    }
  }

  kindOf(hash: string): SecretKind | undefined {
    return this.#identities.kindOf(hash);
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

  /** Stores all that a ping says apart from its heartbeat, if it is one. */
  async #storeRest(
    credential: Credential,
    { key, created }: Identity,
    ping: Ping,
    beat?: StoredHeartbeat,
  ): Promise<Receipt> {
    const { db, clock } = this.#options;
    if (beat) {
      this.#health = 'storing';
      this.stored++;
    }
    const signal = beat ? notableSuccess(beat, ping) : ping.signal;
    if (signal === 'goodbye') await this.selfReports.goodbye(key);
    else if (signal) await this.#signals.store(credential, key, signal);
    if (beat && beat.downAt !== null) db.events.emit('agentsReturned', [key]);
    if (ping.status) await this.selfReports.status(key, ping.status);
    const ignored = ping.ignored?.length
      ? await this.#ignored.record(key, ping.ignored, clock.now())
      : undefined;
    return { key, timeoutMs: beat?.timeoutMs ?? null, created, ignored };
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
