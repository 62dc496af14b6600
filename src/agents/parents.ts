import type { Transaction } from '../db/database.js';
import { groupBy, indexBy, pluck } from '../support/collections.js';
import { Refusal } from '../support/errors.js';
import { lockProject } from './projects.js';
import { PARENT_ID, selectById } from './select.js';

const MAX_ANCESTORS = 32;

/** Refuses a cycle, in which each agent's outage would be held for its parent and none would page. */
export function ancestryFault<Key>(
  parents: Map<Key, Key | null | undefined>,
  agent: Key,
): string | undefined {
  let ancestor = parents.get(agent);
  for (let depth = 1; ancestor !== null && ancestor !== undefined; depth++) {
    if (ancestor === agent) return 'would make the agent its own ancestor';
    if (depth > MAX_ANCESTORS) return `must have fewer than ${MAX_ANCESTORS} ancestors`;
    ancestor = parents.get(ancestor);
  }
  return undefined;
}

/** The parent of each of these agents, and of each of their ancestors, after the given changes. */
async function ancestryAfter(
  tx: Transaction,
  changes: Map<number, number | null>,
): Promise<Map<number, number | null>> {
  const parents = new Map(changes);
  for (let generation = [...changes.values()]; generation.length > 0;) {
    const unknown = [...new Set(generation)].filter((key) => key !== null).filter((key) => !parents.has(key));
    const rows = await tx.query
      .selectFrom('agents')
      .select(['key', 'parentKey'])
      .where(tx.engine.isAnyOf('key', unknown))
      .execute();
    for (const { key, parentKey } of rows) parents.set(key, parentKey);
    generation = pluck(rows, 'parentKey');
  }
  return parents;
}

/** Sets or clears the parents of locked agents, all at once so that two may swap places. */
export async function setParents(
  tx: Transaction,
  project: string,
  wanted: { key: number; parent: string | null }[],
): Promise<void> {
  if (wanted.length === 0) return;
  const current = await tx.query
    .selectFrom('agents')
    .select(['key', PARENT_ID.as('parent')])
    .where(tx.engine.isAnyOf('key', pluck(wanted, 'key')))
    .execute();
  const byKey = indexBy(current, ({ key }) => key);
  const children = wanted.filter(({ key, parent }) => parent !== byKey.get(key)?.parent);
  if (children.length === 0) return;
  // Two changes that are each harmless could together close a cycle, so they take turns.
  await lockProject(tx, project);
  const found = await selectById(
    tx,
    project,
    children.flatMap(({ parent }) => parent ?? []),
  ).execute();
  const byId = indexBy(found, ({ id }) => id);
  const changes = new Map<number, number | null>();
  for (const { key, parent } of children) {
    const parentKey = parent === null ? null : byId.get(parent)?.key;
    if (parentKey === undefined)
      throw new Refusal('invalid', `parent: there is no agent ${JSON.stringify(parent)}`);
    changes.set(key, parentKey);
  }
  const parents = await ancestryAfter(tx, changes);
  for (const key of changes.keys()) {
    const fault = ancestryFault(parents, key);
    if (fault) throw new Refusal('invalid', `parent: ${fault}`);
  }
  for (const [parentKey, keys] of groupBy(changes.keys(), (key) => changes.get(key)))
    await tx.query.updateTable('agents').set({ parentKey }).where(tx.engine.isAnyOf('key', keys)).execute();
}
