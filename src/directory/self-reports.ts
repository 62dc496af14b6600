import { randomInt } from 'node:crypto';
import type { Database, Transaction } from '../db/database.js';
import type { StoredStatus } from '../db/schema.js';
import { Batcher } from '../support/batcher.js';
import { lockAgents } from './locks.js';

type Report =
  { key: number; opened: number } | { key: number; closed: number } | { key: number; status: StoredStatus };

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
  } else {
    await update.set({ status: report.status }).where('status', '!=', report.status).execute();
  }
}

/** Stores agents' connections and statuses. A fleet that reconnects at once shares a few commits. */
export class SelfReports {
  readonly #batcher: Batcher<Report, never>;

  constructor(db: Database) {
    this.#batcher = new Batcher(async (reports) => {
      const keys = reports.map(({ key }) => key);
      await db.write(async (tx) => {
        await lockAgents(tx, keys).execute();
        for (const report of reports) await apply(tx, report);
      });
      return new Map<Report, never>();
    });
  }

  /** Makes this the agent's newest connection, and resolves to its number. */
  async opened(key: number): Promise<number> {
    const connection = randomInt(2 ** 47);
    await this.#batcher.add({ key, opened: connection });
    return connection;
  }

  /** Marks the agent closed, unless it has a newer connection. */
  async closed(key: number, connection: number): Promise<void> {
    await this.#batcher.add({ key, closed: connection });
  }

  async status(key: number, status: StoredStatus): Promise<void> {
    await this.#batcher.add({ key, status });
  }

  settled(): Promise<void> {
    return this.#batcher.settled();
  }
}
