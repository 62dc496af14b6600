import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { yieldToIo } from '../support/async/clock.js';
import { groupBy } from '../support/collections.js';
import { excessOf, ONE_OBJECT } from '../support/json-limits.js';
import { differences, type FieldChange, Secret, withoutSecrets } from './diff.js';
import { type Fields, toFileFields } from './durations.js';
import type { Change, Kind, Planning, Scope, Sections, Steps, Stored, Writes } from './kind.js';

const ITEMS_PER_TURN = 500;

export interface Plan extends Writes {
  changes: Change[];
}

/** A kind without its type parameters, so that all kinds fit in one list. */
export interface Section {
  name: keyof Sections;
  schema: z.ZodType;
  plan(planning: Planning): Promise<Plan>;
  export(scope: Scope): Promise<unknown[]>;
}

/** A long list must not keep heartbeats waiting. */
export async function inTurns<Item>(items: Item[], visit: (item: Item, at: number) => void): Promise<void> {
  for (const [at, item] of items.entries()) {
    if (at % ITEMS_PER_TURN === ITEMS_PER_TURN - 1) await yieldToIo();
    visit(item, at);
  }
}

export function sectionOf<Item extends Fields, Row>(name: keyof Sections, kind: Kind<Item, Row>): Section {
  const keyOf = (item: Item): string => kind.keyOf?.(item) ?? kind.nameOf(item);
  const inFile = (item: Item): Fields => toFileFields(kind.view?.(item) ?? item, kind.defaults);

  function compared(item: Item): Fields {
    const fields = inFile(item);
    for (const field of kind.concealed ?? []) if (field in fields) fields[field] = new Secret(fields[field]);
    return fields;
  }

  /** Its fields are worked out when they are asked for, since keeping them would double a large plan. */
  class PlannedChange implements Change {
    readonly kind = kind.noun;
    readonly name: string;
    readonly #from: Item | undefined;
    readonly #to: Item | undefined;

    constructor(
      readonly action: Change['action'],
      itemName: string,
      from?: Item,
      to?: Item,
    ) {
      this.name = itemName;
      this.#from = from;
      this.#to = to;
    }

    get fields(): FieldChange[] {
      return this.#to ? differences(this.#from ? compared(this.#from) : {}, compared(this.#to)) : [];
    }
  }

  /** The API lets two subscriptions or silences share a name, so this prefers the one that equals the file's item. */
  function takeMatch(candidates: Stored<Item, Row>[], item: Item): Stored<Item, Row> | undefined {
    const fits = (stored: Stored<Item, Row>): boolean => isDeepStrictEqual(inFile(stored.item), inFile(item));
    return candidates.splice(candidates.length > 1 ? Math.max(0, candidates.findIndex(fits)) : 0, 1)[0];
  }

  async function stepsFor(planning: Planning, all: Stored<Item, Row>[]): Promise<Steps<Item, Row>> {
    const { file, faults, prune } = planning;
    const steps: Steps<Item, Row> = { creates: [], updates: [], deletes: [] };
    const unmatched = groupBy(all, ({ item }) => keyOf(item));
    const firstAt = new Map<string, number>();

    await inTurns(file[name] ?? [], (raw, at) => {
      const path = [name, at];
      const excess = excessOf(Buffer.from(JSON.stringify(raw)), ONE_OBJECT);
      if (excess) return faults.add(path, excess);
      const given = faults.parse(path, kind.schema, raw);
      if (!given) return;
      const key = keyOf(given);
      const stored = takeMatch(unmatched.get(key) ?? [], given);
      const first = firstAt.get(key);
      if (first === undefined) firstAt.set(key, at);
      else if (!stored)
        return faults.add(
          path,
          `${JSON.stringify(kind.nameOf(given))} is already listed, as ${z.core.toDotPath([name, first])}`,
        );
      const item = kind.complete ? kind.complete({ item: given, path }, stored, planning) : given;
      if (!item) return;
      const change = new PlannedChange(stored ? 'update' : 'create', kind.nameOf(item), stored?.item, item);
      if (!stored) steps.creates.push({ item, path, change });
      else if (change.fields.length > 0) steps.updates.push({ item, path, stored, change });
    });

    for (const stored of prune && file[name] ? [...unmatched.values()].flat() : [])
      if (!stored.foreign && !stored.spared)
        steps.deletes.push({ stored, change: new PlannedChange('delete', kind.nameOf(stored.item)) });
    return steps;
  }

  return {
    name,
    schema: kind.schema,
    async plan(planning) {
      const all = await kind.read(planning);
      const steps = await stepsFor(planning, all);
      const writes = await kind.prepare(steps, planning, all);
      const changes = [...steps.creates, ...steps.updates, ...steps.deletes].map(({ change }) => change);
      return { ...writes, changes };
    },
    async export(scope) {
      const items: unknown[] = [];
      await inTurns(await kind.read(scope), ({ item, foreign }) => {
        if (!foreign) items.push(withoutSecrets(inFile(item)));
      });
      return items;
    },
  };
}
