import type { Transaction } from '../db/database.js';
import { Refusal } from '../support/errors.js';
import { lockProject } from './projects.js';

const MAX_ANCESTORS = 32;

/** In a cycle each agent would excuse the next, and none would page. */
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

/** Sets or clears a locked agent's parent. */
export async function setParent(tx: Transaction, key: number, parentId: string | null): Promise<void> {
  const agents = tx.query.selectFrom('agents').select(['key', 'project', 'parentKey']);
  const child = await agents.where('key', '=', key).executeTakeFirstOrThrow();
  const find = agents.where('project', '=', child.project).where('id', '=', parentId);
  const parentKey = parentId === null ? null : (await find.executeTakeFirst())?.key;
  if (parentKey === undefined)
    throw new Refusal('invalid', `parent: there is no agent ${JSON.stringify(parentId)}`);
  if (parentKey === child.parentKey) return;

  // Two changes that are each harmless could together close a cycle, so they take turns.
  await lockProject(tx, child.project);
  const parents = new Map([[key, parentKey]]);
  for (const ancestor of parents.values()) {
    if (ancestor === null || parents.has(ancestor)) break;
    parents.set(ancestor, (await agents.where('key', '=', ancestor).executeTakeFirst())?.parentKey ?? null);
  }
  const fault = ancestryFault(parents, key);
  if (fault) throw new Refusal('invalid', `parent: ${fault}`);
  await tx.query.updateTable('agents').set({ parentKey }).where('key', '=', key).execute();
}
