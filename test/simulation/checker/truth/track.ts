/** A value that changes, with its past. Times are true times, and every span ends now. */
export class Track<Value> {
  readonly #clock: { readonly now: number };
  readonly #changes: { at: number; value: Value }[];
  current: Value;

  constructor(clock: { readonly now: number }, value: Value) {
    this.#clock = clock;
    this.#changes = [{ at: -Infinity, value }];
    this.current = value;
  }

  get changedAt() {
    return this.#changes[this.#changes.length - 1].at;
  }

  set(value: Value) {
    if (value === this.current) return;
    this.current = value;
    this.#changes.push({ at: this.#clock.now, value });
  }

  ever(from: number, test: (value: Value) => unknown) {
    for (let index = this.#changes.length - 1; index >= 0; index--) {
      const { at, value } = this.#changes[index];
      if (test(value)) return true;
      if (at < from) break;
    }
    return false;
  }

  always(from: number, test: (value: Value) => unknown) {
    return !this.ever(from, (value) => !test(value));
  }
}
