import { type RawBuilder, sql } from 'kysely';
import { z } from 'zod';
import type { Labels } from '../../agents/labels.js';
import { keySlices, selectAgentKeys } from '../../agents/select.js';
import { labelTagName, rareKeys } from '../../agents/tags.js';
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

function valueOf(label: string): RawBuilder<string | null> {
  return sql`(select value from agent_tags where "agentKey" = agents.key and name = ${labelTagName(label)})`;
}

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

/** The agents of a project that have all the given labels. */
export async function countMatching(
  db: Queries,
  watched: WatchedTime,
  project: string,
  labels: Labels,
): Promise<ConditionCounts> {
  const keys = await rareKeys(db, { labels });
  const counts = { ...NO_AGENTS };
  if (!keys) {
    // With `exists`, PostgreSQL would gather all the holders of a label anew for each slice.
    const each = Object.entries(labels).map(([name, value]) => sql`${valueOf(name)} = ${value}`);
    const matches = sql<number>`cast((${sql.join([sql`true`, ...each], sql` and `)}) as integer)`;
    return (await countBy(db, watched, matches, project)).get(1) ?? counts;
  }
  const rows = await selectAgentKeys(db, project, { labels }, keys)
    .select((eb) => [conditionAt(watched).as('condition'), eb.fn.countAll<number>().as('count')])
    .groupBy(sql`1`)
    .execute();
  for (const { condition, count } of rows) counts[condition] = count;
  return counts;
}

export async function countByLabel(
  db: Queries,
  watched: WatchedTime,
  project: string,
  label: string,
): Promise<LabelCounts> {
  const counts = await countBy(db, watched, valueOf(label), project);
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
