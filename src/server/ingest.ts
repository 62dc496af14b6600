import { findTokens, type TokenHolder } from '../access/agent-tokens.js';
import {
  type Enrolment,
  type EnrolmentKeyRow,
  enrol,
  enrolmentOf,
  findEnrolmentKeys,
} from '../access/enrolment-keys.js';
import type { AuditLog } from '../audit/log.js';
import type { Database } from '../db/database.js';
import type { StoredStatus } from '../db/schema.js';
import { recordSignals, type Signal } from '../detection/runs.js';
import type { NewAgent } from '../directory/agent.js';
import { Heartbeats, Overtaken } from '../directory/heartbeats.js';
import { AgentLookup } from '../directory/lookup.js';
import type { SelfReports } from '../directory/self-reports.js';
import { Batcher } from '../support/batcher.js';
import type { Clock } from '../support/clock.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';

/** The hash of an agent's token; or of an enrolment key, with the agent it beats for. */
export interface Credential {
  hash: string;
  agent?: Pick<NewAgent, 'id' | 'name' | 'labels'>;
  /** Register the agent if it is new. */
  create?: boolean | 'if ephemeral';
}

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

type Identified = TokenHolder & { created?: true };

const PLAIN_BEAT: Ping = { isPost: true };

export interface IngestOptions {
  db: Database;
  audit: AuditLog;
  selfReports: SelfReports;
  clock: Clock;
  log: Log;
  onStored: () => void;
  onRefused: () => void;
  /** An agent that may have an open episode has beaten or left. */
  onReturn: (agentKey: number) => void;
  /** Some agent has a new deadline. */
  onDeadline: () => void;
  onFailure: (agentKey: number, signal: Signal) => Promise<void>;
}

const MAX_WAITING = 50_000;

/** Takes heartbeats from HTTP and WebSocket alike. Each is checked against the database, so a revocation holds at once. */
export class Ingest {
  readonly #options: IngestOptions;
  readonly #clock: Clock;
  readonly #heartbeats: Heartbeats;
  readonly #agents: AgentLookup;
  readonly #tokens: Batcher<string, TokenHolder>;
  readonly #signals: Batcher<{ key: number; signal: Signal }, never>;
  readonly #keys: Batcher<string, EnrolmentKeyRow>;
  readonly #enrolments: Batcher<Enrolment, number>;
  #waiting = 0;
  #health: 'storing' | 'just failed' | 'failed earlier' = 'storing';

  constructor(options: IngestOptions) {
    const { db, audit, clock } = options;
    this.#clock = clock;
    this.#options = options;
    this.#heartbeats = new Heartbeats(db, clock);
    this.#agents = new AgentLookup(db);
    this.#tokens = new Batcher((hashes) => findTokens(db, hashes));
    this.#keys = new Batcher((hashes) => findEnrolmentKeys(db, hashes));
    this.#signals = new Batcher(async (signals) => {
      await db.write((tx) => recordSignals(tx, signals));
      return new Map<never, never>();
    });
    this.#enrolments = new Batcher((enrolments) => db.write((tx) => enrol(tx, audit, enrolments)));
  }

  /** Resolves after the commit, to undefined if the credential opens nothing. */
  beat(credential: Credential): Promise<Receipt | undefined> {
    return this.receive(credential, PLAIN_BEAT);
  }

  /** The same for any ping. A job's other signals get a heartbeat's care, since losing one pages falsely too. */
  receive(credential: Credential, ping: Ping): Promise<Receipt | undefined> {
    const arrivedAt = this.#clock.now();
    return this.#guarded(async () => {
      const agent = await this.#identify(credential);
      const receipt = agent && (await this.#store(agent, ping, arrivedAt));
      if (receipt) this.#health = 'storing';
      return receipt;
    });
  }

  isEnrolmentKey(hash: string): Promise<boolean> {
    return this.#guarded(async () => (await this.#keys.add(hash)) !== undefined);
  }

  async #guarded<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#waiting >= MAX_WAITING) throw this.#refuse('The server is overloaded.');
    this.#waiting++;
    try {
      return await work();
    } catch (err) {
      if (err instanceof Overtaken || (err instanceof Refusal && err.kind !== 'unavailable')) throw err;
      if (this.#health !== 'just failed') this.#options.log.error({ err }, 'Heartbeats could not be stored');
      this.#health = 'just failed';
      throw this.#refuse('The heartbeat could not be stored.');
    } finally {
      this.#waiting--;
    }
  }

  async settled(): Promise<void> {
    for (const stage of [this.#tokens, this.#keys, this.#agents, this.#heartbeats, this.#signals])
      await stage.settled();
  }

  /** Waits for the heartbeats that have arrived so far, and says whether they are being stored. */
  async isStoring(): Promise<boolean> {
    await this.settled();
    if (this.#health === 'just failed') {
      this.#health = 'failed earlier';
    } else if (this.#health === 'failed earlier') {
      // Agents have moved elsewhere, so nothing else would show that the trouble has passed.
      await this.#heartbeats.probe();
      if (this.#health === 'failed earlier') this.#health = 'storing';
    }
    return this.#health === 'storing';
  }

  #refuse(reason: string): Refusal {
    this.#options.onRefused();
    return new Refusal('unavailable', `${reason} Send it again.`);
  }

  async #identify({ hash, agent, create }: Credential): Promise<Identified | undefined> {
    if (!agent) return this.#tokens.add(hash);
    const key = await this.#keys.add(hash);
    if (!key) return undefined;
    const found = await this.#agents.find({ project: key.project, id: agent.id });
    if (found?.enrolledBy === key.key) return found;
    if (!create || (create === 'if ephemeral' && !key.ephemeral)) return undefined;
    if (found)
      throw new Refusal(
        'conflict',
        `id: the agent ${JSON.stringify(agent.id)} exists, and this key did not enrol it`,
      );
    const agentKey = await this.#enrolments.add(enrolmentOf(key, agent));
    // Another request enrolled the same id first.
    if (agentKey === undefined) return this.#identify({ hash, agent, create });
    this.#options.onDeadline();
    return { key: agentKey, postOnly: null, created: true };
  }

  async #store(
    { key, postOnly, created }: Identified,
    { isPost, status, signal }: Ping,
    arrivedAt: number,
  ): Promise<Receipt | undefined> {
    const { selfReports, onStored, onReturn, onDeadline, onFailure } = this.#options;
    const receipt: Receipt = { key, timeoutMs: null, created };
    if (postOnly && !isPost) return receipt;
    if (signal === 'goodbye') {
      await selfReports.goodbye(key);
      onReturn(key);
    } else if (!signal || signal.kind === 'success') {
      const beat = await this.#heartbeats.beat(key, created ? undefined : arrivedAt);
      if (!beat) return undefined;
      onStored();
      receipt.timeoutMs = beat.timeoutMs;
      if (signal && (beat.runningSince !== null || signal.output || signal.runId || signal.exitCode === 0))
        await this.#signals.add({ key, signal });
      if (beat.downAt !== null) onReturn(key);
    } else if (signal.kind === 'failure') {
      await onFailure(key, signal);
    } else {
      await this.#signals.add({ key, signal });
      onDeadline();
    }
    if (status) await selfReports.status(key, status);
    return receipt;
  }
}
