import { type RawBuilder, sql } from 'kysely';
import { z } from 'zod';
import { keySlices } from '../../agents/select.js';
import { labelValue } from '../../agents/tags.js';
import type { Queries } from '../../db/database.js';
import type { WatchedTime } from '../../time/watched-time.js';
import { type Condition, conditionAt } from '../liveness-sql.js';

export const ConditionCounts = z.object({
  new: z.number(),
  online: z.number(),
  late: z.number(),
  down: z.number(),
});
export type ConditionCounts = z.output<typeof ConditionCounts>;

export const NO_AGENTS: ConditionCounts = { new: 0, online: 0, late: 0, down: 0 };

export const LabelCounts = z.object({
  groups: z.array(
    ConditionCounts.extend({ value: z.string().nullable().describe('Null for agents without the label.') }),
  ),
  groupCount: z.number().describe('Beyond 200 groups, those in the most trouble are given.'),
});
export type LabelCounts = z.output<typeof LabelCounts>;

const MAX_GROUPS = 200;

async function countBy<Group>(
  db: Queries,
  watched: WatchedTime,
  group: RawBuilder<Group>,
  project?: string,
): Promise<Map<Group, ConditionCounts>> {
  const counts = new Map<Group, ConditionCounts>();
  for await (const slice of keySlices(db)) {
    // The concatenation stops the query planner from using the project's index, which is slower than the keys.
    const { rows } = await sql<{ name: Group; condition: Condition; count: number }>`
      select ${group} as name, ${conditionAt(watched)} as condition, count(*) as count from agents
      where ${slice} and ${project === undefined ? sql`true` : sql`project || '' = ${project}`}
      group by 1, 2`.execute(db.query);
    for (const { name, condition, count } of rows) {
      const ofGroup = counts.get(name) ?? { ...NO_AGENTS };
      ofGroup[condition] += count;
      counts.set(name, ofGroup);
    }
  }
  return counts;
}

/** By project. */
export function countConditions(db: Queries, watched: WatchedTime): Promise<Map<string, ConditionCounts>> {
  return countBy(db, watched, sql<string>`project`);
}

export async function countByLabel(
  db: Queries,
  watched: WatchedTime,
  project: string,
  label: string,
): Promise<LabelCounts> {
  const counts = await countBy(db, watched, labelValue(label), project);
  const shown = [...counts]
    .toSorted(([, a], [, b]) => b.down - a.down || b.late - a.late)
    .slice(0, MAX_GROUPS);
  const groups = shown.map(([value, ofGroup]) => Object.assign(ofGroup, { value }));
  groups.sort(
    (a, b) =>
      Number(a.value === null) - Number(b.value === null) ||
      String(a.value).localeCompare(String(b.value), 'en', { numeric: true }),
  );
  return { groups, groupCount: counts.size };
}
