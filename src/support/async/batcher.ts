import { yieldToIo } from './clock.js';

/** Bounds how long one statement holds SQLite, or row locks on PostgreSQL. */
const MAX_BATCH_SIZE = 2000;

/** A batch of this size has already shared out the fixed cost of a statement. */
const WORTHWHILE_SIZE = 64;

interface Batch<Item, Result> {
  items: Item[];
  result: Promise<Result>;
}

/**
 * Node accepts one connection in each turn of the event loop and reads it in the next, so pings on
 * new connections would each be a batch of one. This waits until two turns in a row bring nothing.
 */
async function whileGrowing(items: readonly unknown[]): Promise<void> {
  let idleTurns = 0;
  do {
    const { length } = items;
    await yieldToIo();
    idleTurns = items.length > length ? 0 : idleTurns + 1;
  } while (idleTurns < 2 && items.length < WORTHWHILE_SIZE);
}

/**
 * Gathers the items that arrive together, or while the batch before is running, into one call.
 * Nothing waits on a timer, so a lone item is not delayed.
 */
export class Batches<Item, Result> {
  readonly #run: (items: Item[]) => Promise<Result>;
  readonly #maxSize: number;
  #open: Batch<Item, Result> | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(run: (items: Item[]) => Promise<Result>, maxSize = MAX_BATCH_SIZE) {
    this.#run = run;
    this.#maxSize = maxSize;
  }

  /** Resolves to the result of the item's whole batch. */
  join(item: Item): Promise<Result> {
    if (!this.#open || this.#open.items.length >= this.#maxSize) this.#open = this.#nextBatch();
    this.#open.items.push(item);
    return this.#open.result;
  }

  /** Resolves once every item so far has succeeded or failed. */
  async flush(): Promise<void> {
    await this.#last;
  }

  #nextBatch(): Batch<Item, Result> {
    const items: Item[] = [];
    const result = this.#last
      .then(() => whileGrowing(items))
      .then(() => {
        if (this.#open?.items === items) this.#open = undefined;
        return this.#run(items);
      });
    // Callers see the failure through `result`; the next batch only needs its turn.
    this.#last = result.then(
      () => undefined,
      () => undefined,
    );
    return { items, result };
  }
}

/** Batches of keys, each of which gets a value of its own. */
export class Batcher<Key, Value> extends Batches<Key, ReadonlyMap<Key, Value>> {
  constructor(run: (keys: Key[]) => Promise<ReadonlyMap<Key, Value>>) {
    super((keys) => run([...new Set(keys)]));
  }

  /** Resolves to undefined if the key got no value. */
  add(key: Key): Promise<Value | undefined> {
    return this.join(key).then((values) => values.get(key));
  }
}
