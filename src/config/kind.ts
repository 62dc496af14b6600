import { z } from 'zod';
import type { AuditLog } from '../audit/log.js';
import type { AuditedTransaction, Queries } from '../db/database.js';
import type { AddressCheck } from '../delivery/net/address-check.js';
import { Refusal } from '../support/errors.js';
import type { Keyring } from '../support/keyring.js';
import { FieldChange } from './diff.js';
import type { Fields } from './durations.js';
import type { Faults } from './faults.js';
import { MAX_AGENTS, MAX_OTHER_ITEMS } from './limits.js';

function listOf(max: number): z.ZodOptional<z.ZodArray<z.ZodUnknown>> {
  return z.array(z.unknown()).max(max, `must have at most ${max} entries`).optional();
}

/** A file's outline. Its items are checked one at a time, so that heartbeats are served in between. */
export const Sections = z.strictObject({
  agents: listOf(MAX_AGENTS),
  pools: listOf(MAX_OTHER_ITEMS),
  channels: listOf(MAX_OTHER_ITEMS),
  subscriptions: listOf(MAX_OTHER_ITEMS),
  rules: listOf(MAX_OTHER_ITEMS),
  silences: listOf(MAX_OTHER_ITEMS),
});
export type Sections = z.output<typeof Sections>;

export const Change = z.object({
  action: z.enum(['create', 'update', 'delete']),
  kind: z.enum(['agent', 'pool', 'channel', 'subscription', 'rule', 'silence']),
  name: z.string(),
  fields: z.array(FieldChange),
});
export type Change = z.output<typeof Change>;

export interface Scope {
  db: Queries;
  keyring: Keyring;
  project: string;
  now: number;
  file: Sections;
}

export interface Planning extends Scope {
  prune: boolean;
  /** Whether an instance admin applies the file. */
  trusted: boolean;
  addresses: AddressCheck;
  faults: Faults;
}

/** What the file asks for. */
export interface Listed<Item> {
  item: Item;
  path: PropertyKey[];
}

/** What the database has. */
export interface Stored<Item, Row> {
  item: Item;
  row: Row;
  /** It is not managed by files, so it is neither exported nor pruned. */
  foreign?: boolean;
  /** Exported, but never pruned. */
  spared?: boolean;
}

export interface Steps<Item, Row> {
  creates: (Listed<Item> & { change: Change })[];
  updates: (Listed<Item> & { change: Change; stored: Stored<Item, Row> })[];
  deletes: { change: Change; stored: Stored<Item, Row> }[];
}

export interface Writer {
  tx: AuditedTransaction;
  audit: AuditLog;
  /** Shows the user the token or signing secret that was made for a change, if one was. */
  reveal: (change: Change, secret: string | undefined) => void;
}

export interface Writes {
  /** The agents that it changes or removes, which are locked before anything else. */
  agentKeys?: number[];
  run(writer: Writer): Promise<void>;
  /** Runs after every section's `run`, for removals that would get in the way of those. */
  runLast?(writer: Writer): Promise<void>;
}

/** One section of the file. */
export interface Kind<Item extends Fields, Row> {
  noun: Change['kind'];
  schema: z.ZodType<Item>;
  defaults: Fields;
  /** Fields that are exported, but whose values stay out of diffs and the audit log. */
  concealed?: string[];
  nameOf(item: Item): string;
  /** What identifies it, if its name is not enough. */
  keyOf?(item: Item): string;
  read(scope: Scope): Promise<Stored<Item, Row>[]>;
  /** Checks the item, and adds the secrets that it keeps. Undefined means that there is nothing to do. */
  complete?(
    listed: Listed<Item>,
    stored: Stored<Item, Row> | undefined,
    planning: Planning,
  ): Item | undefined;
  /** The fields to compare and export, with each secret wrapped in a `Secret`. */
  view?(item: Item): Fields;
  /** Checks what concerns several items, and does all the work that needs no transaction. */
  prepare(steps: Steps<Item, Row>, planning: Planning, all: Stored<Item, Row>[]): Writes | Promise<Writes>;
}

/** One field of each item, valid or not, so that a faulty item is not also reported as missing. */
export function listedValues(items: unknown[] = [], field: string): Set<unknown> {
  return new Set(items.map((item): unknown => Object(item)[field]));
}

export function outdatedPlan(): Refusal {
  return new Refusal('conflict', 'The project kept changing meanwhile, so nothing was applied. Try again.');
}

export function idsOf(deletes: Steps<unknown, string>['deletes']): string[] {
  return deletes.map(({ stored }) => stored.row);
}
