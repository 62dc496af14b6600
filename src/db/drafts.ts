import { groupBy, pluck, remember, single } from '../support/collections.js';

/** Rows that are changed in memory, and then stored with one statement for each kind of change. */
export class Drafts<Row extends object> {
  readonly #drafts = new Map<number, { stored: Row; row: Row }>();
  readonly #keyOf: (row: Row) => number;

  constructor(keyOf: (row: Row) => number) {
    this.#keyOf = keyOf;
  }

  /** Gives the one copy of the row that may be changed. */
  add(stored: Row): Row {
    return remember(this.#drafts, this.#keyOf(stored), () => ({ stored, row: { ...stored } })).row;
  }

  get(key: number): Row | undefined {
    return this.#drafts.get(key)?.row;
  }

  require(key: number): Row {
    const row = this.get(key);
    if (!row) throw new Error(`Row ${key} was not read.`);
    return row;
  }

  get rows(): Row[] {
    return pluck([...this.#drafts.values()], 'row');
  }

  /** The columns that differ from what is stored, each set of them with the keys of the rows that share it. */
  changes(): { keys: number[]; columns: Partial<Row> }[] {
    const changed = [...this.#drafts].map(([key, { stored, row }]) => {
      const columns: Partial<Row> = {};
      for (const name in row) if (row[name] !== stored[name]) columns[name] = row[name];
      return { key, columns };
    });
    const alike = groupBy(changed, ({ columns }) => JSON.stringify(columns));
    alike.delete('{}');
    return [...alike.values()].map((rows) => ({ keys: pluck(rows, 'key'), columns: single(rows).columns }));
  }
}
