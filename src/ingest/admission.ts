import { Refusal } from '../support/errors.js';
import { SECOND } from '../support/time.js';
import type { Credential } from './identities.js';
import { nameOf } from './identities.js';
import type { Ping } from './ping.js';
import { needsOwnRow } from './ping.js';

export const MAX_WAITING = 50_000;
/** A key's full quota of agents sends about this many in a second. */
export const MAX_WAITING_PER_CREDENTIAL = 25_000;
/** Signals cannot share a statement as heartbeats do. */
export const MAX_SIGNALS_PER_AGENT = 100;

/** Refusals that are closer together than this are one overload. */
const OVERLOAD_PAUSE_MS = 2 * SECOND;
const LASTING_OVERLOAD_MS = 3 * SECOND;

function addTo(counts: Map<string, number>, name: string, change: number): void {
  const count = (counts.get(name) ?? 0) + change;
  if (count === 0) counts.delete(name);
  else counts.set(name, count);
}

/** Bounds the pings that wait to be stored, so that no sender can crowd out the others. */
export class Admission {
  readonly #byCredential = new Map<string, number>();
  readonly #signalsByAgent = new Map<string, number>();
  #total = 0;
  #overload = { from: -Infinity, to: -Infinity };

  /** Whether it has been refusing everyone for some seconds, so that a balancer should send agents elsewhere. */
  isOverloadedAt(now: number): boolean {
    const { from, to } = this.#overload;
    return now - to < OVERLOAD_PAUSE_MS && to - from >= LASTING_OVERLOAD_MS;
  }

  /** Counts the ping until it leaves, or else gives the reason to refuse it. */
  enter(credential: Credential, ping: Ping, now: number): Refusal | undefined {
    if (needsOwnRow(ping) && (this.#signalsByAgent.get(nameOf(credential)) ?? 0) >= MAX_SIGNALS_PER_AGENT)
      return new Refusal(
        'too_many',
        `${MAX_SIGNALS_PER_AGENT} signals of this agent are waiting to be stored. Send it again.`,
      );
    if ((this.#byCredential.get(credential.hash) ?? 0) >= MAX_WAITING_PER_CREDENTIAL)
      return new Refusal(
        'too_many',
        `${MAX_WAITING_PER_CREDENTIAL} pings with this token or key are waiting to be stored. Send it again.`,
      );
    if (this.#total >= MAX_WAITING) {
      const { from, to } = this.#overload;
      this.#overload = { from: now - to < OVERLOAD_PAUSE_MS ? from : now, to: now };
      return new Refusal('unavailable', 'The server is overloaded. Send it again.');
    }
    this.#count(credential, ping, 1);
    return undefined;
  }

  leave(credential: Credential, ping: Ping): void {
    this.#count(credential, ping, -1);
  }

  #count(credential: Credential, ping: Ping, change: number): void {
    this.#total += change;
    addTo(this.#byCredential, credential.hash, change);
    if (needsOwnRow(ping)) addTo(this.#signalsByAgent, nameOf(credential), change);
  }
}
