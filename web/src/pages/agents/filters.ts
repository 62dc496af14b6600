import { useNavigate, useSearch } from '@tanstack/react-router';
import type { Condition } from '../../api/types.js';
import { CONDITIONS } from './condition.js';

export interface Filters {
  search?: string;
  condition?: Condition;
  groupBy?: string;
  /** Each is `name=value`. */
  label: string[];
}

/** They live in the URL, so a view can be shared and Back undoes a click. */
export function useFilters(): [Filters, (changes: Partial<Filters>) => void] {
  const { search, condition, groupBy, label = [] } = useSearch({ from: '/in/p/$project/' });
  const navigate = useNavigate({ from: '/p/$project/' });
  return [
    { search, groupBy, label, condition: CONDITIONS.find((each) => each === condition) },
    (changes) =>
      void navigate({
        search: { search, condition, groupBy, label, ...changes },
        replace: 'search' in changes,
        resetScroll: false,
      }),
  ];
}
