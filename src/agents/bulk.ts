import { isDeepStrictEqual } from 'node:util';
import { sql } from 'kysely';
import { readNow, type Transaction } from '../db/database.js';
import { chunks, groupBy } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import type { AgentChanges, NewAgent } from './fields.js';
import { ancestryFault } from './parents.js';
import { agentRowOf, detailRowOf, updateColumns } from './store.js';
import { insertTags } from './tags.js';

/** Keeps a statement's parameters within both engines' limits. */
export const ROWS_PER_STATEMENT = 1000;

const COLUMN_FIELDS = [
  'timeoutSeconds',
  'graceSeconds',
  'maxRunSeconds',
  'firstContactSeconds',
  'schedule',
  'ephemeral',
  'postOnly',
] as const;
const TAG_FIELDS = ['type', 'labels', 'capabilities'] as const;
const DETAIL_FIELDS = [...TAG_FIELDS, 'name', 'adapters', 'endpoint', 'metadata', 'stableSeconds'] as const;
const DETAIL_COLUMNS = [
  ...TAG_FIELDS,
  'words',
  'name',
  'adapters',
  'endpoint',
  'metadata',
  'stableMs',
] as const;

interface Keyed {
  key: number;
  to: NewAgent;
}

async function saveDetails(tx: Transaction, agents: Keyed[], now: number): Promise<void> {
  const replaced = Object.fromEntries(
    DETAIL_COLUMNS.map((column) => [column, sql.ref(`excluded.${column}`)]),
  );
  for (const some of chunks(agents, ROWS_PER_STATEMENT)) {
    await tx.query
      .insertInto('agent_details')
      .values(some.map(({ key, to }) => detailRowOf(key, to, now)))
      .onConflict((conflict) => conflict.column('agentKey').doUpdateSet(replaced))
      .execute();
  }
}

/** Adds agents, but not their parents, and gives their keys by id. */
export async function insertAgents(
  tx: Transaction,
  project: string,
  agents: NewAgent[],
): Promise<Map<string, number>> {
  const now = await readNow(tx);
  const keys = new Map<string, number>();
  for (const some of chunks(agents, ROWS_PER_STATEMENT)) {
    const rows = await tx.query
      .insertInto('agents')
      .values(some.map((agent) => agentRowOf(project, agent, now)))
      .onConflict((conflict) => conflict.columns(['project', 'id']).doNothing())
      .returning(['id', 'key'])
      .execute();
    for (const { id, key } of rows) keys.set(id, key);
  }
  const added = agents.map((to) => {
    const key = keys.get(to.id);
    if (key === undefined)
      throw new Refusal('conflict', `id: there is already an agent ${JSON.stringify(to.id)}`);
    return { key, to };
  });
  await saveDetails(tx, added, now);
  await insertTags(tx, added);
  return keys;
}

export interface Updates {
  columns: { keys: number[]; changes: AgentChanges }[];
  details: Keyed[];
  tags: Keyed[];
}

/** Sorts changes by the tables that they touch. `from` and `to` give every field. */
export function planUpdates(agents: (Keyed & { from: NewAgent })[]): Updates {
  const changed = <Field extends keyof NewAgent>(
    fields: readonly Field[],
    { from, to }: (typeof agents)[number],
  ): Field[] => fields.filter((field) => !isDeepStrictEqual(from[field], to[field]));
  const alike = groupBy(agents, (agent) =>
    JSON.stringify(
      Object.fromEntries(changed(COLUMN_FIELDS, agent).map((field) => [field, agent.to[field]])),
    ),
  );
  return {
    columns: [...alike].map(([changes, group]) => ({
      keys: group.map(({ key }) => key),
      changes: JSON.parse(changes),
    })),
    details: agents.filter((agent) => changed(DETAIL_FIELDS, agent).length > 0),
    tags: agents.filter((agent) => changed(TAG_FIELDS, agent).length > 0),
  };
}

/** Changes locked agents, but not their parents. */
export async function updateAgents(tx: Transaction, { columns, details, tags }: Updates): Promise<void> {
  for (const { keys, changes } of columns)
    for (const some of chunks(keys, ROWS_PER_STATEMENT)) await updateColumns(tx, some, changes);
  await saveDetails(tx, details, await readNow(tx));
  for (const some of chunks(tags, ROWS_PER_STATEMENT)) {
    const keys = some.map(({ key }) => key);
    await tx.query.deleteFrom('agent_tags').where(tx.engine.isAnyOf('agentKey', keys)).execute();
  }
  await insertTags(tx, tags);
}

export async function deleteAgents(tx: Transaction, keys: number[]): Promise<void> {
  for (const some of chunks(keys, ROWS_PER_STATEMENT))
    await tx.query.deleteFrom('agents').where(tx.engine.isAnyOf('key', some)).execute();
}

/** Sets locked agents' parents all at once, so two may swap places. Lock the project first. */
export async function setParents(
  tx: Transaction,
  project: string,
  moves: Map<number, number | null>,
): Promise<void> {
  if (moves.size === 0) return;
  const rows = await tx.query
    .selectFrom('agents')
    .select(['key', 'parentKey'])
    .where('project', '=', project)
    .execute();
  const parents = new Map([...rows.map(({ key, parentKey }) => [key, parentKey] as const), ...moves]);
  for (const [key, parentKey] of moves) {
    const fault =
      parentKey !== null && !parents.has(parentKey) ? 'has been removed' : ancestryFault(parents, key);
    if (fault) throw new Refusal('conflict', `parent: ${fault}`);
  }
  for (const [parentKey, children] of groupBy(moves.keys(), (key) => moves.get(key)))
    for (const some of chunks(children, ROWS_PER_STATEMENT))
      await tx.query.updateTable('agents').set({ parentKey }).where(tx.engine.isAnyOf('key', some)).execute();
}
