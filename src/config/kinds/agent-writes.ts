import type { NewToken } from '../../access/agent-tokens.js';
import { issueTokens, makeToken } from '../../access/agent-tokens.js';
import { findRetired } from '../../access/retired-tokens.js';
import { deleteAgents, saveAgents } from '../../agents/commands.js';
import { AGENT_FIELDS, type NewAgent } from '../../agents/fields.js';
import { ancestryFault } from '../../agents/parents.js';
import { zip } from '../../support/collections.js';
import { Refusal } from '../../support/errors.js';
import { changedFields } from '../diff.js';
import {
  type Change,
  type Listed,
  listedValues,
  outdatedPlan,
  type Planning,
  type Steps,
  type Stored,
  type Writes,
} from '../kind.js';
import { inTurns } from '../plan.js';
import { type AgentWithToken, checkNewTokens } from './agent-tokens.js';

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
  const pruned = new Set(deletes.map(({ stored }) => stored.row));
  const kept = all.filter(({ row }) => !pruned.has(row));
  const moved = [
    ...creates.filter(({ item }) => item.parent),
    ...updates.filter(({ item, stored }) => item.parent !== stored.item.parent),
  ];
  checkParents(planning, kept, moved);

  const needToken = [...creates, ...updates.filter(({ item, stored }) => item.token !== stored.item.token)];
  await checkNewTokens(planning, needToken, pruned);
  const tokens = new Map<Change, NewToken>();
  const givenHashes: string[] = [];
  await inTurns(needToken, ({ item, change }) => {
    const token = makeToken(item.token);
    tokens.set(change, token);
    if (item.token) givenHashes.push(token.hash);
  });
  // Only what differs is passed on, so only that is written and audited.
  const [added, changed]: [NewAgent[], NewAgent[]] = [[], []];
  await inTurns(creates, ({ item }) =>
    added.push({ ...changedFields({ ...AGENT_FIELDS.defaults, name: item.id }, item), id: item.id }),
  );
  await inTurns(updates, ({ item, stored }) =>
    changed.push({ ...changedFields(stored.item, item), id: item.id }),
  );

  return {
    agentKeys: [...updates, ...deletes].map(({ stored }) => stored.row),
    async run({ tx, reveal }) {
      // A token may have been revoked since the plan was made.
      if ((await findRetired(tx, givenHashes)).size > 0) throw outdatedPlan();
      await deleteAgents(
        tx,
        deletes.map(({ stored }) => stored.item.id),
      );
      const keys = await saveAgents(tx, { create: added, update: changed }).catch((error: unknown) => {
        // The plan has checked all that this can refuse, so the agents have changed since.
        throw error instanceof Refusal ? outdatedPlan() : error;
      });
      const issued: [number, NewToken][] = [];
      for (const [{ item, change }, key] of zip([...creates, ...updates], keys)) {
        const token = tokens.get(change);
        if (token) issued.push([key, token]);
        if (!item.token) reveal(change, token?.token);
      }
      await issueTokens(tx, issued);
    },
  };
}
