import { randomInt } from 'node:crypto';
import { sql } from 'kysely';
import type { Database, Transaction } from '../../db/database.js';
import { toJson } from '../../db/json.js';
import { Batcher } from '../../support/async/batcher.js';
import { pluck } from '../../support/collections.js';
import type { StoredStatus } from '../fields.js';
import { LOCKED, lockFreeAgents, onceUnlocked } from '../locks.js';
import { deleteAgentRows } from '../store.js';

type Report =
  | { key: number; opened: number }
  | { key: number; closed: number }
  | { key: number; status: StoredStatus }
  | { key: number; ignored: string[] }
  | { key: number; goodbye: true };

async function apply(tx: Transaction, report: Report): Promise<void> {
  const update = tx.query.updateTable('agents').where('key', '=', report.key);
  if ('opened' in report) {
    // The older connection may have closed since this one's first heartbeat.
    await update.set({ connection: report.opened, closedAt: null }).execute();
  } else if ('closed' in report) {
    await update
      .set((eb) => ({ closedAt: eb.ref('lastSeen'), connection: null }))
      .where('connection', '=', report.closed)
      .execute();
  } else if ('ignored' in report) {
    await tx.query
      .updateTable('agent_details')
      .set({ ignored: toJson(report.ignored), ignoredAt: tx.engine.now() })
      .where('agentKey', '=', report.key)
      .execute();
  } else if ('goodbye' in report) {
    await deleteAgentRows(tx, sql`key = ${report.key} and ephemeral = 1`);
    await update.set((eb) => ({ closedAt: eb.ref('lastSeen') })).execute();
  } else {
    await update.set({ status: report.status }).where('status', '!=', report.status).execute();
  }
}

/** Gives the reports that met a locked row. */
async function applyAll(tx: Transaction, reports: Report[]): Promise<Map<Report, typeof LOCKED>> {
  const { free, locked } = await lockFreeAgents(tx, pluck(reports, 'key'));
  for (const report of reports) if (free.has(report.key)) await apply(tx, report);
  return new Map(reports.filter(({ key }) => locked.has(key)).map((report) => [report, LOCKED]));
}

/** Stores agents' connections and statuses. A fleet that reconnects at once shares a few commits. */
export class SelfReports {
  readonly #batcher: Batcher<Report, typeof LOCKED>;

  constructor(db: Database) {
    this.#batcher = new Batcher((reports) => db.write((tx) => applyAll(tx, reports)));
  }

  /** Makes this the agent's newest connection, and resolves to its number. */
  async opened(key: number): Promise<number> {
    const connection = randomInt(2 ** 47);
    await this.#store({ key, opened: connection });
    return connection;
  }

  /** Marks the agent closed, unless it has a newer connection. */
  async closed(key: number, connection: number): Promise<void> {
    await this.#store({ key, closed: connection });
  }

  async status(key: number, status: StoredStatus): Promise<void> {
    await this.#store({ key, status });
  }

  /** Keeps what a ping had that was not understood, for the agent's page. */
  async ignored(key: number, ignored: string[]): Promise<void> {
    await this.#store({ key, ignored });
  }

  /** Removes an ephemeral agent. Any other reads offline at once, and pages if it stays away. */
  async goodbye(key: number): Promise<void> {
    await this.#store({ key, goodbye: true });
  }

  flush(): Promise<void> {
    return this.#batcher.flush();
  }

  async #store(report: Report): Promise<void> {
    if ((await this.#batcher.add(report)) === LOCKED) await onceUnlocked(() => this.#batcher.add(report));
  }
}
