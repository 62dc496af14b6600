import { issueTokens, makeToken } from '../../../src/access/agent-tokens.js';
import { saveAgents } from '../../../src/agents/commands.js';
import type { NewAgent } from '../../../src/agents/fields.js';
import { DEFAULT_PROJECT } from '../../../src/agents/projects.js';
import type { AuditedTransaction, Database } from '../../../src/db/database.js';
import { SECOND } from '../../../src/support/time.js';
import type { Checker } from '../checker/checker.js';
import type { Cluster } from '../cluster/cluster.js';

/** Deaths, edits and faults happen for this long. */
export const STORM_MS = 24 * SECOND;

/** Someone who sets the fleet up and edits it. Their connection never fails, so the checker knows what was done. */
export class Operator {
  readonly db: Database;

  constructor(
    readonly cluster: Cluster,
    readonly checker: Checker,
  ) {
    this.db = cluster.database.connect();
  }

  /** Runs commands. As in the library, their audit rows are dropped. */
  run<Result>(work: (tx: AuditedTransaction) => Promise<Result>) {
    return this.db.write(async (tx) => {
      this.checker.sample();
      const result = await work({
        ...tx,
        project: DEFAULT_PROJECT,
        actor: 'operator',
        trusted: false,
        record() {},
      });
      this.checker.sample();
      return result;
    });
  }

  /** With this chance, does it once at some time in the storm. */
  perhaps(chance: number, action: () => unknown, earliestMs = 3 * SECOND) {
    const { context } = this.cluster;
    if (!context.random.chance(chance)) return;
    context.clock.after(context.random.between(earliestMs, STORM_MS - SECOND), () =>
      context.spawn(async () => action()),
    );
  }
}

/** Gives the new agent's key, and the hash of its token. */
export async function addAgent(tx: AuditedTransaction, agent: NewAgent) {
  const [key] = await saveAgents(tx, { create: [agent] });
  const token = makeToken();
  await issueTokens(tx, [[key, token]]);
  return { key, hash: token.hash };
}
