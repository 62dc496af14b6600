import { type ReactNode, useState } from 'react';
import type { Condition, ConditionCounts, FleetGroup } from '#api';
import { useLive } from '../../api/queries.js';
import { useProject } from '../../api/session.js';
import { formatCount } from '../../support/format.js';
import { Button } from '../../ui/button.js';
import { SelectField } from '../../ui/fields.js';
import { Card, Loaded } from '../../ui/layout.js';
import { CONDITIONS, LOOKS, totalOf } from './condition.js';
import { useFilters } from './filters.js';

const MAX_CELLS = 48;
const FIRST_GROUPS = 12;
const LIKELY_LABELS = ['zone', 'region', 'site', 'cluster', 'env'];

/** One cell for each agent, scaled down in a large group. A condition that any agent has gets a cell. */
function cellsOf(counts: ConditionCounts): Condition[] {
  const scale = Math.min(1, MAX_CELLS / totalOf(counts));
  const sizeOf = (condition: Condition): number => Math.ceil(counts[condition] * scale);
  const excess = CONDITIONS.reduce((sum, condition) => sum + sizeOf(condition), -MAX_CELLS);
  const [largest] = CONDITIONS.toSorted((a, b) => counts[b] - counts[a]);
  return CONDITIONS.flatMap((condition) =>
    Array.from(
      { length: sizeOf(condition) - (condition === largest ? Math.max(0, excess) : 0) },
      () => condition,
    ),
  );
}

function Group({ name, group }: { name: string; group: FleetGroup }): ReactNode {
  const [{ label }, filter] = useFilters();
  const pair = `${name}=${group.value}`;
  const chosen = label.includes(pair);
  const others = label.filter((each) => !each.startsWith(`${name}=`));
  const worst = CONDITIONS.find((condition) => group[condition] > 0) ?? 'new';
  const total = totalOf(group);
  return (
    <button
      type="button"
      className={`group ${LOOKS[worst].tone}`}
      data-dead={group.down * 2 > total}
      aria-pressed={chosen}
      disabled={group.value === null}
      onClick={() => filter({ label: chosen ? others : [...others, pair] })}
    >
      <strong className="clip">{group.value ?? `No ${name}`}</strong>
      <small>
        {group[worst] === total ? 'All' : `${formatCount(group[worst])} of`} {formatCount(total)} {worst}
      </small>
      <span className="cells">
        {cellsOf(group).map((condition, at) => (
          <i key={at} className={LOOKS[condition].tone} />
        ))}
      </span>
    </button>
  );
}

function Groups({ name }: { name: string }): ReactNode {
  const { project } = useProject();
  const query = useLive('/projects/{project}/fleet', { project, query: { groupBy: name } });
  const [showAll, setShowAll] = useState(false);
  return (
    <Loaded query={query}>
      {({ groups, groupCount }) => {
        // When some groups are hidden, sort the worst first so that they show. Otherwise keep a stable order.
        const many = groups.length > FIRST_GROUPS;
        const ordered = many ? groups.toSorted((a, b) => b.down - a.down || b.late - a.late) : groups;
        const shown = showAll ? ordered : ordered.slice(0, FIRST_GROUPS);
        return (
          <>
            <div className="groups">
              {shown.map((group) => (
                <Group key={JSON.stringify(group.value)} name={name} group={group} />
              ))}
            </div>
            {many && (
              <div className="pager">
                <small className="grow">
                  {shown.length} of {formatCount(groupCount)} groups, the worst first
                </small>
                <Button onClick={() => setShowAll(!showAll)}>{showAll ? 'Show fewer' : 'Show more'}</Button>
              </div>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

export function Fleet(): ReactNode {
  const { project } = useProject();
  const names = useLive('/projects/{project}/labels', { project }).data?.names ?? [];
  const [{ groupBy }, filter] = useFilters();
  const name = groupBy ?? LIKELY_LABELS.find((each) => names.includes(each)) ?? names[0];
  if (!name) return null;
  return (
    <Card
      title="Fleet"
      actions={
        <div className="inline-field">
          <SelectField
            label="Group by"
            options={Object.fromEntries([...names, name].map((each) => [each, each]))}
            value={name}
            onChange={(event) => filter({ groupBy: event.target.value })}
          />
        </div>
      }
    >
      <Groups name={name} />
    </Card>
  );
}
