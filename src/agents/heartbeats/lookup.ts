import type { Queries } from '../../db/database.js';
import { Batcher } from '../../support/async/batcher.js';
import { indexBy } from '../../support/collections.js';
import { type AgentRef, PING_RULES } from '../fields.js';
import { selectById } from '../select.js';
import type { PingRules } from '../tables.js';

export interface FoundAgent extends PingRules {
  key: number;
  enrolledBy: number | null;
}

/** Finds agents by id, many in one statement. Validate an id first: a NUL would fail its whole batch. */
export class AgentLookup {
  readonly #db: Queries;
  readonly #byProject = new Map<string, Batcher<string, FoundAgent>>();

  constructor(db: Queries) {
    this.#db = db;
  }

  find({ project, id }: AgentRef): Promise<FoundAgent | undefined> {
    let batcher = this.#byProject.get(project);
    if (!batcher) {
      batcher = new Batcher((ids) => this.#findAll(project, ids));
      this.#byProject.set(project, batcher);
    }
    return batcher.add(id);
  }

  async flush(): Promise<void> {
    for (const batcher of this.#byProject.values()) await batcher.flush();
  }

  async #findAll(project: string, ids: string[]): Promise<Map<string, FoundAgent>> {
    const rows = await selectById(this.#db, project, ids)
      .select(['enrolledBy', ...PING_RULES])
      .execute();
    return indexBy(rows, (row) => row.id);
  }
}
