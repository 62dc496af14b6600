import { findTokens } from '../access/agent-tokens.js';
import {
  type Enrolment,
  type EnrolmentKeyRow,
  enrol,
  enrolmentOf,
  findEnrolmentKeys,
} from '../access/enrolment-keys.js';
import type { AuditLog } from '../audit/log.js';
import type { Database } from '../db/database.js';
import type { NewAgent } from '../directory/agent.js';
import { Heartbeats, Overtaken, type StoredHeartbeat } from '../directory/heartbeats.js';
import { AgentLookup } from '../directory/lookup.js';
import { Batcher } from '../support/batcher.js';
import { type Clock, systemClock } from '../support/clock.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';

/** The hash of an agent's token; or of an enrolment key, with the agent it beats for. */
export interface Credential {
  hash: string;
  agent?: Pick<NewAgent, 'id' | 'name' | 'labels'>;
  /** Register the agent if it is new. */
  create?: boolean;
}

export interface Beat extends StoredHeartbeat {
  created?: true;
}

export interface IngestOptions {
  db: Database;
  audit: AuditLog;
  clock?: Clock;
  log: Log;
  onStored(beat: Beat): void;
  onRefused(): void;
}

const MAX_WAITING = 50_000;

/** Takes heartbeats from HTTP and WebSocket alike. Each is checked against the database, so a revocation holds at once. */
export class Ingest {
  readonly #options: IngestOptions;
  readonly #clock: Clock;
  readonly #heartbeats: Heartbeats;
  readonly #agents: AgentLookup;
  readonly #tokens: Batcher<string, { agentKey: number }>;
  readonly #keys: Batcher<string, EnrolmentKeyRow>;
  readonly #enrolments: Batcher<Enrolment, number>;
  #waiting = 0;
  #health: 'storing' | 'just failed' | 'failed earlier' = 'storing';

  constructor(options: IngestOptions) {
    const { db, audit, clock = systemClock } = options;
    this.#clock = clock;
    this.#options = options;
    this.#heartbeats = new Heartbeats(db, clock);
    this.#agents = new AgentLookup(db);
    this.#tokens = new Batcher((hashes) => findTokens(db, hashes));
    this.#keys = new Batcher((hashes) => findEnrolmentKeys(db, hashes));
    this.#enrolments = new Batcher((enrolments) => db.write((tx) => enrol(tx, audit, enrolments)));
  }

  /** Resolves after the commit, to undefined if the credential opens nothing. */
  async beat(credential: Credential): Promise<Beat | undefined> {
    if (this.#waiting >= MAX_WAITING) throw this.#refuse('The server is overloaded.');
    this.#waiting++;
    try {
      const beat = await this.#store(credential, this.#clock.now());
      if (beat) {
        this.#health = 'storing';
        this.#options.onStored(beat);
      }
      return beat;
    } catch (err) {
      if (err instanceof Overtaken || (err instanceof Refusal && err.kind !== 'unavailable')) throw err;
      if (this.#health !== 'just failed') this.#options.log.error({ err }, 'Heartbeats could not be stored');
      this.#health = 'just failed';
      throw this.#refuse('The heartbeat could not be stored.');
    } finally {
      this.#waiting--;
    }
  }

  /** Waits for the heartbeats that have arrived so far, and says whether they are being stored. */
  async isStoring(): Promise<boolean> {
    for (const stage of [this.#tokens, this.#keys, this.#agents, this.#heartbeats]) await stage.settled();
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

  async #store({ hash, agent, create }: Credential, arrivedAt: number): Promise<Beat | undefined> {
    if (!agent) {
      const token = await this.#tokens.add(hash);
      return token && this.#heartbeats.beat(token.agentKey, arrivedAt);
    }
    const key = await this.#keys.add(hash);
    if (!key) return undefined;
    const found = await this.#agents.find({ project: key.project, id: agent.id });
    if (found?.enrolledBy === key.key) return this.#heartbeats.beat(found.key, arrivedAt);
    if (!create) return undefined;
    if (found) {
      throw new Refusal(
        'conflict',
        `id: the agent ${JSON.stringify(agent.id)} exists, and this key did not enrol it`,
      );
    }
    const agentKey = await this.#enrolments.add(enrolmentOf(key, agent));
    // Another request enrolled the same id first.
    if (agentKey === undefined) return this.#store({ hash, agent, create }, arrivedAt);
    const beat = await this.#heartbeats.beat(agentKey);
    return beat && { ...beat, created: true };
  }
}
