import { distinct } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import type { Refusals } from '../time/watch.js';
import type { Credential, Identity } from './identities.js';
import { Identities, nameOf } from './identities.js';
import type { Ping } from './ping.js';
import { counts, isHeartbeat } from './ping.js';

/** The most senders that are looked up for one advance of the watch. */
const MAX_UNKNOWN = 20_000;

/** Remembers whose pings were refused, until the watch has excused those agents. */
export class RefusedPings {
  readonly #identities: Identities;
  readonly #agentKeys = new Set<number>();
  /** Senders that were not in the cache, by name. */
  readonly #unknown = new Map<string, { credential: Credential; ping: Ping }>();
  #isIncomplete = false;

  constructor(identities: Identities) {
    this.#identities = identities;
  }

  note(credential: Credential, ping: Ping, { kind }: Refusal, now: number): void {
    // A start or a failure would have put off no page.
    if (!isHeartbeat(ping) && ping.signal !== 'goodbye') return;
    const agent = this.#identities.recall(credential, now);
    if (agent) this.#excuse(agent, ping);
    else if (this.#unknown.size < MAX_UNKNOWN) this.#unknown.set(nameOf(credential), { credential, ping });
    // A key that floods the server with made-up ids must not stop the clock for others.
    else if (kind !== 'too_many') this.#isIncomplete = true;
  }

  async report(waiting: number[], record: (refusals: Refusals) => Promise<void>): Promise<void> {
    await Promise.all(
      [...this.#unknown].map(async ([name, { credential, ping }]) => {
        const agent = await this.#identities.identify({ ...credential, create: false });
        if (agent) this.#excuse(agent, ping);
        this.#unknown.delete(name);
      }),
    );
    const refusals = {
      agentKeys: distinct([...this.#agentKeys, ...waiting]),
      isIncomplete: this.#isIncomplete,
    };
    await record(refusals);
    for (const key of refusals.agentKeys) this.#agentKeys.delete(key);
    if (refusals.isIncomplete) this.#isIncomplete = false;
  }

  #excuse(agent: Identity, ping: Ping): void {
    if (counts(ping, agent)) this.#agentKeys.add(agent.key);
  }
}
