import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { isFound } from '../../db/expressions.js';
import { pluck } from '../../support/collections.js';
import { SECOND } from '../../support/time.js';
import type { Moment } from '../../time/steady-time.js';
import { type PagingSettings, readSettings } from '../settings.js';
import { hasUnroutedEvent, isUnresolved } from './store.js';

const SLICE_SIZE = 2000;
/** A project with many open outages is read no more often than this. */
const SLOW_PASS_MS = 3 * SECOND;

/**
 * Finds the open outages whose subject or whose project's settings have changed since their last review. Comparing
 * needs no help from whoever made the change, which may be another process or an older library.
 */
export class DriftScan {
  /** For a project that is part way through a pass, the outage to go on from. */
  readonly #after = new Map<string, number>();
  /** Steady. */
  readonly #restUntil = new Map<string, number>();

  /** Whether a pass is unfinished. */
  get hasMore(): boolean {
    return this.#after.size > 0;
  }

  /** Reads one slice of each project's open outages. */
  async next(db: Queries, { now, steady }: Moment): Promise<number[]> {
    const troubled = await db.query
      .selectFrom('stillhere_projects')
      .select('id')
      .where(
        sql<boolean>`(select min(seq) from stillhere_outages where project = stillhere_projects.id and ${isUnresolved}) is not null`,
      )
      .execute();
    const unfinished = new Map(this.#after);
    this.#after.clear();
    const projects = pluck(troubled, 'id').filter(
      (id) => unfinished.has(id) || steady >= (this.#restUntil.get(id) ?? steady),
    );
    if (projects.length === 0) return [];
    const settingsOf = await readSettings(db, projects, now);
    const drifted: number[] = [];
    for (const project of projects) {
      const rows = await readSlice(db, settingsOf(project), unfinished.get(project) ?? 0);
      drifted.push(
        ...pluck(
          rows.filter(({ hasDrifted }) => hasDrifted === 1),
          'seq',
        ),
      );
      const last = rows[SLICE_SIZE - 1];
      if (last) this.#after.set(project, last.seq);
      else if (unfinished.has(project)) this.#restUntil.set(project, steady + SLOW_PASS_MS);
    }
    return drifted;
  }
}

function readSlice(
  db: Queries,
  { project, bases }: PagingSettings,
  after: number,
): Promise<{ seq: number; hasDrifted: number }[]> {
  const isSameAgent = isFound(sql`agents join agent_details as details on details."agentKey" = agents.key
    where agents.key = outage."agentKey" and details.labels = outage.labels and details.name = outage.name
      and coalesce(agents."parentKey", 0) = coalesce(outage."parentKey", 0)`);
  // The sweep ends the open episode of an agent that was removed, and that brings its own review.
  const awaitsItsEnd = sql`(state <> 'settling' and not ${isFound(sql`agents where key = outage."agentKey"`)})`;
  const hasDrifted = sql<number>`case
    when coalesce(basis, '') not in (${bases.held}, ${bases.fired})
      or ("agentKey" is not null and not ${isSameAgent})
    then cast(not ${hasUnroutedEvent} and ("agentKey" is null or not ${awaitsItsEnd}) as integer) else 0 end`;
  return db.query
    .selectFrom('stillhere_outages as outage')
    .select(['seq', hasDrifted.as('hasDrifted')])
    .where('project', '=', project)
    .where(isUnresolved)
    .where('seq', '>', after)
    .orderBy('seq')
    .limit(SLICE_SIZE)
    .execute();
}
