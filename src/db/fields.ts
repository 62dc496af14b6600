import { z } from 'zod';
import { Timestamp } from '../support/fields.js';
import { toIso, toMs, toSeconds } from '../support/time.js';
import type { Json } from './json.js';
import { fromJson, toJson } from './json.js';

/** How one value is stored, and how the API shows it. */
export interface Column<Name extends string, Value, Stored> {
  column: Name;
  shown: z.ZodType<Value>;
  encode(value: Value): Stored;
  decode(stored: Stored): Value;
}

export function plain<Name extends string, Value>(
  column: Name,
  shown: z.ZodType<Value>,
): Column<Name, Value, Value> {
  return { column, shown, encode: (value) => value, decode: (stored) => stored };
}

export function text<Name extends string>(column: Name): Column<Name, string, string> {
  return plain(column, z.string());
}

/** Given in seconds, and stored in milliseconds. */
export function seconds<Name extends string>(column: Name): Column<Name, number, number> {
  return { column, shown: z.number(), encode: (value) => toMs(value), decode: (ms) => toSeconds(ms) };
}

export function instant<Name extends string>(column: Name): Column<Name, string, number> {
  return { column, shown: Timestamp, encode: Date.parse, decode: (ms) => toIso(ms) };
}

/** Stored as 0 or 1, since SQLite has no booleans. A null reads as false. */
export function flag<Name extends string>(column: Name): Column<Name, boolean, number | null> {
  return { column, shown: z.boolean(), encode: Number, decode: (stored) => stored === 1 };
}

export function json<Name extends string, Value>(
  column: Name,
  shown: z.ZodType<Value>,
): Column<Name, Value, Json<Value>> {
  return { column, shown, encode: toJson, decode: fromJson };
}

/** The same column, which is null unless it is given a value. */
export function nullable<Name extends string, Value, Stored>(
  inner: Column<Name, Value, Stored>,
): Column<Name, Value | null, Stored | null> & { default: null } {
  return {
    column: inner.column,
    shown: inner.shown.nullable(),
    encode: (value) => (value === null ? null : inner.encode(value)),
    decode: (stored) => (stored === null ? null : inner.decode(stored)),
    default: null,
  };
}

export interface Field extends Column<string, unknown, unknown> {
  /** Checks a value that a user gives. */
  schema: z.ZodType;
  default?: unknown;
  /** Says where the column is, for a kind that is stored in several tables. */
  table?: string;
}

type Fields = Record<string, Field>;
type Part<Of extends Fields, Key extends keyof Field> = { [Name in keyof Of]: Of[Name][Key] };
type Values<Of extends Fields> = { [Name in keyof Of]: ReturnType<Of[Name]['decode']> };
type Having<Of extends Fields, Shape> = {
  [Name in keyof Of as Of[Name] extends Shape ? Name : never]: Of[Name];
};
type Columns<Of extends Fields> = {
  [Name in keyof Of as Of[Name]['column']]: ReturnType<Of[Name]['encode']>;
};

function encode(field: Field, value: unknown): unknown {
  return value === undefined ? undefined : field.encode(value);
}

/** The columns that a table of fields describes, for the type of a database table. */
export type ColumnsOf<Table extends { fields: Fields }> = Columns<Table['fields']>;

/**
 * The fields that users set on one kind of thing. Its validation, its types, its OpenAPI schemas,
 * its defaults and its columns all follow from this table.
 */
export class FieldTable<Of extends Fields> {
  /** The shape of what users give. */
  readonly schemas: Part<Of, 'schema'>;
  /** The shape of what the API answers. */
  readonly shown: Part<Of, 'shown'>;
  readonly defaults: Values<Having<Of, { default: unknown }>>;
  readonly #entries: [string, Field][];

  constructor(readonly fields: Of) {
    this.#entries = Object.entries(fields);
    this.schemas = this.#collect((field) => field.schema);
    this.shown = this.#collect((field) => field.shown);
    this.defaults = this.#collect((field) => field.default);
  }

  storedIn<Table extends string>(table: Table): FieldTable<Having<Of, { table: Table }>> {
    return new FieldTable(
      this.#collect<Having<Of, { table: Table }>>((field) => (field.table === table ? field : undefined)),
    );
  }

  fromRow(row: Columns<Of>): Values<Of> {
    return this.#collect((field) => field.decode(Reflect.get(row, field.column)));
  }

  /** For an update: the columns of the values that are given. */
  toColumns(values: Partial<Values<Of>>): Partial<Columns<Of>> {
    return this.#collect((field, name) => encode(field, values[name]), 'column');
  }

  /** For an insert: the columns, with their defaults. Nulls are left out, which makes a large insert cheaper. */
  toRow(values: Omit<Values<Of>, keyof Having<Of, { default: unknown }>> & Partial<Values<Of>>): Columns<Of> {
    const given: Record<string, unknown> = values;
    return this.#collect((field, name) => encode(field, given[name] ?? field.default ?? undefined), 'column');
  }

  /** Makes an object with a value for each field, and leaves out those that are undefined. */
  // oxlint-disable-next-line typescript/no-unnecessary-type-parameters -- each caller's own type names the result
  #collect<Result>(
    valueOf: (field: Field, name: string) => unknown,
    keyedBy: 'name' | 'column' = 'name',
  ): Result {
    const result: Record<string, unknown> = {};
    for (const [name, field] of this.#entries) {
      const value = valueOf(field, name);
      if (value !== undefined) result[keyedBy === 'column' ? field.column : name] = value;
    }
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- the compiler cannot follow a loop over a mapped type
    return result as Result;
  }
}
