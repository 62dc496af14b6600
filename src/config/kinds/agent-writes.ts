import { newSecret } from '../../access/secrets.js';
import { deleteAgents, insertAgents, planUpdates, setParents, updateAgents } from '../../agents/bulk.js';
import { ancestryFault } from '../../agents/parents.js';
import {
  type Listed,
  listedValues,
  outdatedPlan,
  type Planning,
  type Steps,
  type Stored,
  type Writes,
} from '../kind.js';
import { inTurns } from '../plan.js';
import { type AgentWithToken, checkNewTokens, insertTokens, tokenRowOf } from './agent-tokens.js';

type StoredAgent = Stored<AgentWithToken, number>;

/** Judges the tree as it will be, so the order of the file does not matter. */
function checkParents(
  { file, faults }: Planning,
  kept: StoredAgent[],
  moved: Listed<AgentWithToken>[],
): void {
  const ids = new Set([...listedValues(file.agents, 'id'), ...kept.map(({ item }) => item.id)]);
  for (const [at, item] of (file.agents ?? []).entries()) {
    const parent: unknown = Object(item).parent;
    if (typeof parent === 'string' && !ids.has(parent))
      faults.add(['agents', at, 'parent'], `there would be no agent ${JSON.stringify(parent)}`);
  }
  const parents = new Map([...kept, ...moved].map(({ item }) => [item.id, item.parent]));
  for (const { item, path } of moved) {
    const fault = ancestryFault(parents, item.id);
    if (fault) faults.add([...path, 'parent'], fault);
  }
}

export async function prepareAgents(
  { creates, updates, deletes }: Steps<AgentWithToken, number>,
  planning: Planning,
  all: StoredAgent[],
): Promise<Writes> {
  const { project } = planning;
  const pruned = new Set(deletes.map(({ stored }) => stored.row));
  const kept = all.filter(({ row }) => !pruned.has(row));
  const moved = [
    ...creates.filter(({ item }) => item.parent),
    ...updates.filter(({ item, stored }) => item.parent !== stored.item.parent),
  ];
  checkParents(planning, kept, moved);

  const needToken = [...creates, ...updates.filter(({ item, stored }) => item.token !== stored.item.token)];
  await checkNewTokens(planning, needToken, pruned);
  const tokens = new Map<string, { made?: string; row: ReturnType<typeof tokenRowOf> }>();
  await inTurns(needToken, ({ item }) => {
    const token = item.token ?? newSecret('sha');
    tokens.set(item.id, { made: item.token ? undefined : token, row: tokenRowOf(token) });
  });
  const edits = planUpdates(
    updates.map(({ item, stored }) => ({ key: stored.row, from: stored.item, to: item })),
  );
  const storedKeys = new Map(kept.map(({ item, row }) => [item.id, row]));

  return {
    agentKeys: [...updates, ...deletes].map(({ stored }) => stored.row),
    async run({ tx, done }) {
      await deleteAgents(tx, [...pruned]);
      const newKeys = await insertAgents(
        tx,
        project,
        creates.map(({ item }) => item),
      );
      const keyOf = (id: string): number => {
        const key = newKeys.get(id) ?? storedKeys.get(id);
        if (key === undefined) throw outdatedPlan();
        return key;
      };
      await updateAgents(tx, edits);
      await setParents(
        tx,
        project,
        new Map(moved.map(({ item }) => [keyOf(item.id), item.parent ? keyOf(item.parent) : null])),
      );
      await insertTokens(
        tx,
        [...tokens].map(([id, { row }]) => ({ ...row, agentKey: keyOf(id) })),
      );
      for (const { change } of [...creates, ...updates, ...deletes])
        done(change, change.name, tokens.get(change.name)?.made);
    },
  };
}
