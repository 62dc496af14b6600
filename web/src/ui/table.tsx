import { ChevronLeft, ChevronRight } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Paged } from '../api/queries.js';
import { Button } from './button.js';
import { Loaded } from './layout.js';

interface TableProps<Item> {
  /** Each heading, with what its cells show. */
  columns: Record<string, (item: Item) => ReactNode>;
  actions?: false | ((item: Item) => ReactNode);
  keyOf: (item: Item) => string | number;
  empty: ReactNode;
}

/** On a phone, each row becomes a block of named values. */
export function Table<Item>({
  items,
  columns,
  actions,
  keyOf,
  empty,
}: TableProps<Item> & { items: Item[] }): ReactNode {
  if (items.length === 0)
    return typeof empty === 'string' ? <p className="card-body muted">{empty}</p> : empty;
  return (
    <table>
      <thead>
        <tr>
          {Object.keys(columns).map((heading) => (
            <th key={heading}>{heading}</th>
          ))}
          {actions && (
            <th>
              <span className="visually-hidden">Actions</span>
            </th>
          )}
        </tr>
      </thead>
      <tbody>
        {items.map((item) => (
          <tr key={keyOf(item)}>
            {Object.entries(columns).map(([heading, cell]) => (
              <td key={heading} data-heading={heading}>
                <div>{cell(item)}</div>
              </td>
            ))}
            {actions && (
              <td className="row-actions">
                <div className="actions">{actions(item)}</div>
              </td>
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Pager({ previous, next }: Omit<Paged<unknown>, 'query'>): ReactNode {
  if (!previous && !next) return null;
  return (
    <div className="pager">
      <Button icon={ChevronLeft} label="Previous page" disabled={!previous} onClick={previous} />
      <Button icon={ChevronRight} label="Next page" disabled={!next} onClick={next} />
    </div>
  );
}

export function PagedTable<Item>({ list, ...table }: TableProps<Item> & { list: Paged<Item> }): ReactNode {
  return (
    <>
      <Loaded query={list.query}>{({ items }) => <Table items={items} {...table} />}</Loaded>
      <Pager {...list} />
    </>
  );
}

export function byId({ id }: { id: string | number }): string | number {
  return id;
}
