import { createCipheriv, hash } from 'node:crypto';

const BLOCK = Buffer.alloc(4096);

/** Every choice in a run comes from here: a key stream that the seed decides. */
export class Random {
  readonly #stream;
  #block = BLOCK;
  #used = BLOCK.length;

  constructor(seed: number) {
    this.#stream = createCipheriv('aes-256-ctr', hash('sha256', String(seed), 'buffer'), Buffer.alloc(16));
  }

  bytes(count: number) {
    return this.#stream.update(Buffer.alloc(count));
  }

  fraction() {
    if (this.#used === BLOCK.length) {
      this.#block = this.#stream.update(BLOCK);
      this.#used = 0;
    }
    this.#used += 4;
    return this.#block.readUInt32LE(this.#used - 4) / 2 ** 32;
  }

  /** A whole number; both ends are included. */
  between(min: number, max: number) {
    return min + Math.floor(this.fraction() * (max - min + 1));
  }

  chance(probability: number) {
    return this.fraction() < probability;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)];
  }

  /** Each item, with an even chance. */
  some<Item>(items: readonly Item[]) {
    return items.filter(() => this.chance(0.5));
  }
}
