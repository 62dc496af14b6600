import type { Transaction } from '../db/database.js';
import { Refusal } from '../support/errors.js';

const MAX_DEPTH = 32;

/** Sets or clears a locked agent's parent. In a cycle each would excuse the other, and none would page. */
export async function setParent(tx: Transaction, key: number, parentId: string | null): Promise<void> {
  const agents = tx.query.selectFrom('agents').select(['key', 'project', 'parentKey']);
  const child = await agents.where('key', '=', key).executeTakeFirstOrThrow();
  const find = agents.where('project', '=', child.project).where('id', '=', parentId);
  const parentKey = parentId === null ? null : (await find.executeTakeFirst())?.key;
  if (parentKey === undefined)
    throw new Refusal('invalid', `parent: there is no agent ${JSON.stringify(parentId)}`);
  if (parentKey === child.parentKey) return;

  // Two changes that are each harmless could together close a cycle, so they take turns.
  await tx.query
    .selectFrom('stillhere_projects')
    .select('id')
    .where('id', '=', child.project)
    .modifyEnd(tx.engine.lockRows)
    .execute();
  for (let ancestor = parentKey, depth = 1; ancestor !== null; depth++) {
    if (ancestor === key) throw new Refusal('invalid', 'parent: would make the agent its own ancestor');
    if (depth > MAX_DEPTH)
      throw new Refusal('invalid', `parent: must have fewer than ${MAX_DEPTH} ancestors`);
    ancestor = (await agents.where('key', '=', ancestor).executeTakeFirst())?.parentKey ?? null;
  }
  await tx.query.updateTable('agents').set({ parentKey }).where('key', '=', key).execute();
}
