import type { Context } from '../context.js';
import type { Outages } from './outages.js';

export interface AuditRow {
  action: string;
  details: string;
}

/** Each opening and each end has exactly one row, and there are no others of their kinds. */
export function checkAuditRows(context: Context, outages: Outages, rows: AuditRow[]) {
  const all = [...outages.all.values()];
  const expected = {
    'agent.offline_detected': all,
    'agent.recovered': all.filter(({ calm }) => calm.ended !== undefined),
  };
  for (const [action, episodes] of Object.entries(expected)) {
    const found: string[] = rows
      .filter((row) => row.action === action)
      .map((row) => JSON.parse(row.details).episodeId);
    const [has, wants] = [found, episodes.map(({ id }) => id)].map((ids) => ids.toSorted().join(' '));
    if (has !== wants) context.fail('audit', `${action} has rows for [${has}], not [${wants}]`);
  }
}
