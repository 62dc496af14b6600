import { LOCKED, onceUnlocked } from '../agents/locks.js';
import type { Signal } from '../detection/jobs/signals.js';
import { recordSignals } from '../detection/jobs/signals.js';
import type { Detection } from '../detection/services.js';
import { Batches } from '../support/async/batcher.js';
import type { Clock } from '../support/async/clock.js';
import { remember } from '../support/collections.js';
import { SECOND } from '../support/time.js';
import type { Credential } from './identities.js';

/** Each signal takes several statements, and on SQLite heartbeats wait for the whole transaction. */
const SIGNALS_PER_TRANSACTION = 25;

/** The pause after a full batch, as a share of the time that it took. */
const REST_SHARE = 1 / 3;

type Queue = Batches<{ key: number; signal: Signal }, Set<number>>;

/** Stores jobs' signals. Each enrolment key has a queue of its own, so that its fleet delays no other's failures. */
export class SignalQueues {
  readonly #options: Detection & { clock: Clock };
  readonly #queues = new Map<string, Queue>();

  constructor(options: Detection & { clock: Clock }) {
    this.#options = options;
  }

  /** Call it only with a credential that has proved valid. */
  async store({ hash, agent }: Credential, key: number, signal: Signal): Promise<void> {
    const queue = remember(this.#queues, agent ? hash : 'tokens', () => this.#newQueue());
    const attempt = async (): Promise<typeof LOCKED | undefined> =>
      (await queue.join({ key, signal })).has(key) ? LOCKED : undefined;
    if ((await attempt()) === LOCKED) await onceUnlocked(attempt);
  }

  async flush(): Promise<void> {
    await Promise.all([...this.#queues.values()].map((queue) => queue.flush()));
  }

  #newQueue(): Queue {
    const { db, clock } = this.#options;
    let restMs = 0;
    return new Batches(async (signals) => {
      // Node accepts one connection in each turn of the event loop, so a transaction in every turn would shut out new ones.
      if (restMs > 0) await new Promise<void>((resolve) => clock.after(restMs, resolve));
      const startedAt = clock.now();
      const locked = await db.write((tx) => recordSignals(tx, this.#options, signals));
      restMs =
        signals.length < SIGNALS_PER_TRANSACTION
          ? 0
          : Math.min(SECOND, REST_SHARE * (clock.now() - startedAt));
      return locked;
    }, SIGNALS_PER_TRANSACTION);
  }
}
