import type { z } from 'zod';
import { type Address, quoted } from './address.js';

/** Takes the parameters that can be used, and names the others. */
export class Query {
  readonly #unread: Address['parameters'];
  readonly #unusable: string[] = [];

  constructor({ parameters }: Pick<Address, 'parameters'>) {
    this.#unread = new Map(parameters);
  }

  /** What is left of it, to be read another way. */
  copy(): Query {
    const copy = new Query({ parameters: this.#unread });
    copy.#unusable.push(...this.#unusable);
    return copy;
  }

  /** Every parameter that has been neither taken nor usable. */
  get ignored(): string[] {
    const unread = [...this.#unread.keys()].map(
      (name) => `the parameter ${quoted(name, 'with a long or odd name')}`,
    );
    return [...this.#unusable, ...unread];
  }

  ignore(part: string): void {
    this.#unusable.push(part);
  }

  /** A saved URL may have a parameter in it that a script then adds too, so the last one counts. */
  last<Value>(name: string, schema: z.ZodType<Value>): Value | undefined {
    return this.#take(name, schema, this.#unread.get(name)?.slice(-1))[0];
  }

  all<Value>(name: string, schema: z.ZodType<Value>): Value[] {
    return this.#take(name, schema, this.#unread.get(name));
  }

  #take<Value>(name: string, schema: z.ZodType<Value>, texts: string[] = []): Value[] {
    this.#unread.delete(name);
    return texts.flatMap((text) => {
      if (text === '') return [];
      const { data, error } = schema.safeParse(text);
      if (!error) return [data];
      this.#unusable.push(`the parameter "${name}", which ${error.issues[0]?.message}`);
      return [];
    });
  }
}
