import { findRetired } from '../../access/retired-tokens.js';
import { hashSecret } from '../../access/secrets.js';
import type { RetirementCause } from '../../access/tables.js';
import type { NewAgent } from '../../agents/fields.js';
import type { Queries } from '../../db/database.js';
import { ROWS_PER_STATEMENT } from '../../db/database.js';
import { yieldToIo } from '../../support/async/clock.js';
import { chunks, indexBy, pluck } from '../../support/collections.js';
import type { Listed, Planning, Scope, Stored } from '../kind.js';

export type AgentWithToken = NewAgent & { token?: string };

interface Holder {
  agentKey: number;
  expiresAt: number | null;
}

/** By token. */
async function holdersOf(db: Queries, tokens: string[]): Promise<Map<string, Holder>> {
  const holders = new Map<string, Holder>();
  for (const some of chunks(tokens, ROWS_PER_STATEMENT)) {
    const byHash = indexBy(some, hashSecret);
    const rows = await db.query
      .selectFrom('agent_tokens')
      .select(['hash', 'agentKey', 'expiresAt'])
      .where(db.engine.isAnyOf('hash', [...byHash.keys()]))
      .execute();
    for (const row of rows) holders.set(byHash.get(row.hash) ?? '', row);
    await yieldToIo();
  }
  return holders;
}

/** Only hashes are stored, so an agent is known to have a token only when the file gives that token. */
export async function markHeldTokens(
  { db, file, now }: Scope,
  all: Stored<AgentWithToken, number>[],
): Promise<void> {
  const tokens = (file.agents ?? [])
    .map((item): unknown => Object(item).token)
    .filter((token) => typeof token === 'string');
  const byKey = indexBy(all, ({ row }) => row);
  const wanted = new Map(
    (file.agents ?? []).map((item): [unknown, unknown] => [Object(item).id, Object(item).token]),
  );
  for (const [token, { agentKey, expiresAt }] of await holdersOf(db, tokens)) {
    const agent = byKey.get(agentKey)?.item;
    if (agent && wanted.get(agent.id) === token && (expiresAt ?? Infinity) > now) agent.token = token;
  }
}

const RETIRED: Record<RetirementCause, string> = {
  revoked: 'was revoked; give a new one, or leave it out',
  rotated: 'has been rotated out; give the new one, or leave it out',
  'agent removed':
    'was revoked when its agent was removed; give a new one, leave it out, or restore it with `stillhere agents add --token`',
};

/** A pruned agent's token is free, so an agent can be renamed and keep it. One that a person ended is not. */
export async function checkNewTokens(
  { db, faults }: Planning,
  listed: Listed<AgentWithToken>[],
  pruned: Set<number>,
): Promise<void> {
  const given = listed.flatMap(({ item: { token }, path }) => (token ? [{ token, path }] : []));
  const seen = new Set<string>();
  for (const some of chunks(given, ROWS_PER_STATEMENT)) {
    const tokens = pluck(some, 'token');
    const holders = await holdersOf(db, tokens);
    const retired = await findRetired(db, tokens.map(hashSecret));
    for (const { token, path } of some) {
      const holder = holders.get(token);
      const cause = retired.get(hashSecret(token));
      if (cause) faults.add([...path, 'token'], RETIRED[cause]);
      else if (seen.has(token) || (holder && !pruned.has(holder.agentKey)))
        faults.add([...path, 'token'], 'is already in use');
      seen.add(token);
    }
  }
}
