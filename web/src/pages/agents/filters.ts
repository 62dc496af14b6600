import { useNavigate, useSearch } from '@tanstack/react-router';
import type { Condition } from '#api';
import { CONDITIONS } from './condition.js';

export interface Filters {
  search?: string;
  condition?: Condition;
  groupBy?: string;
  /** Each is `name=value`. */
  label: string[];
}

export const LIST_ID = 'agent-list';

/** On a small screen, the list that a click has just filtered can be out of sight. */
function showList(): void {
  const list = document.getElementById(LIST_ID);
  if (list && list.getBoundingClientRect().top > innerHeight - 100) list.scrollIntoView();
}

/** The filters live in the URL, so that a view can be shared and Back undoes a click. */
export function useFilters(): [Filters, (changes: Partial<Filters>) => void] {
  const { search, condition, groupBy, label = [] } = useSearch({ from: '/in/p/$project/' });
  const navigate = useNavigate({ from: '/p/$project/' });
  return [
    { search, groupBy, label, condition: CONDITIONS.find((each) => each === condition) },
    (changes) => {
      if (changes.condition || changes.label) showList();
      void navigate({
        search: { search, condition, groupBy, label, ...changes },
        replace: 'search' in changes,
        resetScroll: false,
      });
    },
  ];
}
