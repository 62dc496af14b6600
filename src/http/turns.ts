import { Refusal } from '../support/errors.js';

/** Runs requests one at a time, for those that each need much of the heap. */
export class Turns {
  readonly #maxBytes: number;
  #bytes = 0;
  #last: Promise<unknown> = Promise.resolve();

  /** The limit is on the bodies of all the requests that are waiting or running. */
  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  async take<Result>(bytes: number, work: () => Promise<Result>): Promise<Result> {
    if (this.#bytes + bytes > this.#maxBytes)
      throw new Refusal('too_many', 'Too many large requests are waiting for their turn. Try again.');
    this.#bytes += bytes;
    const result = this.#last.then(work).finally(() => {
      this.#bytes -= bytes;
    });
    // The next turn needs only the end of this one, and must not keep its result in memory.
    this.#last = Promise.allSettled([result]).then(() => undefined);
    return result;
  }
}
