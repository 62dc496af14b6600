import { LOCKED, onceUnlocked } from '../agents/locks.js';
import type { Signal } from '../detection/jobs/signals.js';
import { recordSignals } from '../detection/jobs/signals.js';
import type { Detection } from '../detection/services.js';
import { Batches } from '../support/async/batcher.js';
import { remember } from '../support/collections.js';
import type { Credential } from './identities.js';

/** Each signal takes several statements, and on SQLite heartbeats wait for the whole transaction. */
const SIGNALS_PER_TRANSACTION = 25;

type Queue = Batches<{ key: number; signal: Signal }, Set<number>>;

/** Stores jobs' signals. Each enrolment key has a queue of its own, so that its fleet delays no other's failures. */
export class SignalQueues {
  readonly #detection: Detection;
  readonly #queues = new Map<string, Queue>();

  constructor(detection: Detection) {
    this.#detection = detection;
  }

  /** Call it only with a credential that has proved valid. */
  async store({ hash, agent }: Credential, key: number, signal: Signal): Promise<void> {
    const detection = this.#detection;
    const queue = remember(
      this.#queues,
      agent ? hash : 'tokens',
      (): Queue =>
        new Batches(
          (signals) => detection.db.write((tx) => recordSignals(tx, detection, signals)),
          SIGNALS_PER_TRANSACTION,
        ),
    );
    const attempt = async (): Promise<typeof LOCKED | undefined> =>
      (await queue.join({ key, signal })).has(key) ? LOCKED : undefined;
    if ((await attempt()) === LOCKED) await onceUnlocked(attempt);
  }

  async flush(): Promise<void> {
    await Promise.all([...this.#queues.values()].map((queue) => queue.flush()));
  }
}
