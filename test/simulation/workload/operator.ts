import { issueTokens, makeToken } from '../../../src/access/agent-tokens.js';
import { saveAgents } from '../../../src/agents/commands.js';
import type { NewAgent } from '../../../src/agents/fields.js';
import { DEFAULT_PROJECT } from '../../../src/agents/projects.js';
import type { AuditedTransaction, Database } from '../../../src/db/database.js';

/** Runs commands as someone who sets the fleet up. As in the library, their audit rows are dropped. */
export function operate<Result>(db: Database, work: (tx: AuditedTransaction) => Promise<Result>) {
  return db.write((tx) =>
    work({ ...tx, project: DEFAULT_PROJECT, actor: 'operator', trusted: false, record() {} }),
  );
}

/** Gives the new agent's key, and the hash of its token. */
export async function addAgent(tx: AuditedTransaction, agent: NewAgent) {
  const [key] = await saveAgents(tx, { create: [agent] });
  const token = makeToken();
  await issueTokens(tx, [[key, token]]);
  return { key, hash: token.hash };
}
