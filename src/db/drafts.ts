import { sql } from 'kysely';
import { groupBy, pluck, remember, single } from '../support/collections.js';
import type { Transaction } from './database.js';
import type { Schema } from './schema.js';

/** Rows that are changed in memory, and then stored with one statement for each kind of change. */
export class Drafts<Row extends Record<Key, number>, Key extends string = 'seq'> {
  readonly #drafts = new Map<number, { stored: Row; row: Row }>();
  readonly #table: keyof Schema;
  readonly #key: Key;

  constructor(table: keyof Schema, key: Key) {
    this.#table = table;
    this.#key = key;
  }

  /** Gives the one copy of the row that may be changed. */
  add(stored: Row): Row {
    return remember(this.#drafts, stored[this.#key], () => ({ stored, row: { ...stored } })).row;
  }

  /** For a row that the caller has just stored as it stands. */
  markStored(row: Row): void {
    this.#drafts.set(row[this.#key], { stored: { ...row }, row });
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

  /** Stores the columns that have changed. */
  async save({ query, engine }: Transaction): Promise<void> {
    const changed = [...this.#drafts].map(([key, { stored, row }]) => {
      const columns: [string, unknown][] = [];
      for (const name in row) if (row[name] !== stored[name]) columns.push([name, row[name]]);
      return { key, columns };
    });
    const alike = groupBy(changed, ({ columns }) => JSON.stringify(columns));
    alike.delete('[]');
    for (const rows of alike.values()) {
      const assignments = single(rows).columns.map(([name, value]) => sql`${sql.id(name)} = ${value}`);
      const isWanted = engine.isAnyOf(this.#key, pluck(rows, 'key'));
      await sql`update ${sql.table(this.#table)} set ${sql.join(assignments)} where ${isWanted}`.execute(
        query,
      );
    }
    for (const { key } of [...alike.values()].flat()) this.markStored(this.require(key));
  }
}
