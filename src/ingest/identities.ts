import { findTokens, type TokenHolder } from '../access/agent-tokens.js';
import { type Enrolment, enrol, enrolmentOf } from '../access/enrolment.js';
import { type FoundKey, findEnrolmentKeys } from '../access/enrolment-keys.js';
import type { NewAgent } from '../agents/fields.js';
import { AgentLookup } from '../agents/heartbeats/lookup.js';
import type { PingRules } from '../agents/tables.js';
import type { AuditLog } from '../audit/log.js';
import type { Database } from '../db/database.js';
import { Batcher } from '../support/async/batcher.js';
import type { Clock } from '../support/async/clock.js';
import { Refusal } from '../support/errors.js';
import { MINUTE } from '../support/time.js';

/** The hash of an agent's token; or that of an enrolment key, with the agent whose heartbeat it sends. */
export interface Credential {
  hash: string;
  agent?: Pick<NewAgent, 'id' | 'name' | 'labels'>;
  /** Register the agent if it is new. */
  create?: boolean | 'if ephemeral';
  /** Why it cannot be registered as it asks, should it be new. */
  obstacle?: string;
}

export type SecretKind = 'token' | 'key';

/** The agent that a credential belonged to, at that version of the credentials. */
export interface Identity extends PingRules {
  key: number;
  version: number;
  created?: true;
}

/** The cache takes about 30 MiB at this size. The rest of a larger fleet is looked up for each heartbeat. */
const MAX_REMEMBERED = 200_000;
/** Empties the cache now and then, so that agents that have left do not fill it. */
const FORGET_ALL_AFTER_MS = 10 * MINUTE;

export function nameOf({ hash, agent }: Credential): string {
  return agent ? `${hash} ${agent.id}` : hash;
}

/** Says which agent a credential belongs to, and enrols the agent if asked to. */
export class Identities {
  readonly #clock: Clock;
  readonly #agents: AgentLookup;
  readonly #tokens: Batcher<string, TokenHolder>;
  readonly #keys: Batcher<string, FoundKey>;
  readonly #enrolments: Batcher<Enrolment, number | Refusal>;
  readonly #remembered = new Map<string, Identity>();
  readonly #keyHashes = new Set<string>();
  #version = 0;
  #forgetAt = 0;

  constructor(db: Database, audit: AuditLog, clock: Clock) {
    this.#clock = clock;
    this.#agents = new AgentLookup(db);
    this.#tokens = new Batcher((hashes) => findTokens(db, hashes));
    this.#keys = new Batcher((hashes) => findEnrolmentKeys(db, hashes));
    this.#enrolments = new Batcher((enrolments) => db.write((tx) => enrol(tx, audit, enrolments)));
  }

  /** The cached identity. It is valid only if its version is still the current one. */
  recall(credential: Credential, now: number): Identity | undefined {
    if (now > this.#forgetAt) this.forgetAll();
    return this.#remembered.get(nameOf(credential));
  }

  forgetAll(): void {
    this.#remembered.clear();
    this.#forgetAt = this.#clock.now() + FORGET_ALL_AFTER_MS;
  }

  /** Asks the database. */
  async identify(credential: Credential): Promise<Identity | undefined> {
    this.#remembered.delete(nameOf(credential));
    const { hash, agent, create } = credential;
    if (!agent) {
      const holder = await this.#tokens.add(hash);
      // A token that will expire is not cached, because its expiry does not raise the version.
      return holder?.expiresAt === null ? this.#remember(credential, holder, holder.version) : holder;
    }
    const key = await this.#keys.add(hash);
    if (!key) return undefined;
    this.#keyHashes.add(hash);
    const found = await this.#agents.find({ project: key.project, id: agent.id });
    if (found?.enrolledBy === key.key) return this.#remember(credential, found, key.version);
    if (!create || (create === 'if ephemeral' && !key.ephemeral)) return undefined;
    if (found)
      throw new Refusal(
        'conflict',
        `id: the agent ${JSON.stringify(agent.id)} exists, and this key did not enrol it`,
      );
    if (credential.obstacle) throw new Refusal('invalid', credential.obstacle);
    const agentKey = await this.#enrolments.add(enrolmentOf(key, agent));
    if (agentKey instanceof Refusal) throw agentKey;
    // Another request enrolled the same id first, or the key has just been revoked.
    if (agentKey === undefined) return this.identify(credential);
    return {
      key: agentKey,
      postOnly: null,
      keywords: null,
      minRunMs: null,
      version: key.version,
      created: true,
    };
  }

  /** What a secret has lately proved to be. It is only a hint, and asks no database. */
  kindOf(hash: string): SecretKind | undefined {
    if (this.#keyHashes.has(hash)) return 'key';
    return this.#remembered.has(hash) ? 'token' : undefined;
  }

  async flush(): Promise<void> {
    for (const stage of [this.#tokens, this.#keys, this.#agents]) await stage.flush();
  }

  #remember(
    credential: Credential,
    { key, postOnly, keywords, minRunMs }: Omit<Identity, 'version'>,
    version: number,
  ): Identity {
    const identity = { key, postOnly, keywords, minRunMs, version };
    if (version !== this.#version) this.forgetAll();
    this.#version = version;
    if (this.#remembered.size < MAX_REMEMBERED) this.#remembered.set(nameOf(credential), identity);
    return identity;
  }
}
