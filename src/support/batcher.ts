import { yieldToIo } from './clock.js';

/** Bounds how long one statement holds SQLite, or row locks on PostgreSQL. */
const MAX_BATCH_SIZE = 2000;

interface Batch<Key, Value> {
  keys: Set<Key>;
  result: Promise<ReadonlyMap<Key, Value>>;
}

/** A batch of this size has already shared out the fixed cost of a statement. */
const WORTHWHILE_SIZE = 64;

/**
 * Node accepts one connection in each turn of the event loop and reads it in the next, so pings on
 * new connections would each be a batch of one. This waits until two turns in a row bring nothing.
 */
async function whileGrowing(keys: ReadonlySet<unknown>): Promise<void> {
  let idleTurns = 0;
  do {
    const { size } = keys;
    await yieldToIo();
    idleTurns = keys.size > size ? 0 : idleTurns + 1;
  } while (idleTurns < 2 && keys.size < WORTHWHILE_SIZE);
}

/**
 * Gathers the calls that arrive together, or while the batch before is running, into one call.
 * Nothing waits on a timer, so a lone call is not delayed.
 */
export class Batcher<Key, Value> {
  readonly #run: (keys: Key[]) => Promise<ReadonlyMap<Key, Value>>;
  #open: Batch<Key, Value> | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(run: (keys: Key[]) => Promise<ReadonlyMap<Key, Value>>) {
    this.#run = run;
  }

  /** Resolves to the key's value once its batch has run, or to undefined if it got none. */
  add(key: Key): Promise<Value | undefined> {
    if (!this.#open || this.#open.keys.size >= MAX_BATCH_SIZE) this.#open = this.#nextBatch();
    this.#open.keys.add(key);
    return this.#open.result.then((values) => values.get(key));
  }

  /** Resolves once every call made so far has succeeded or failed. */
  async settled(): Promise<void> {
    await this.#last;
  }

  #nextBatch(): Batch<Key, Value> {
    const keys = new Set<Key>();
    const result = this.#last
      .then(() => whileGrowing(keys))
      .then(() => {
        if (this.#open?.keys === keys) this.#open = undefined;
        return this.#run([...keys]);
      });
    // Callers see the failure through `result`; the next batch only needs its turn.
    this.#last = result.then(
      () => undefined,
      () => undefined,
    );
    return { keys, result };
  }
}
