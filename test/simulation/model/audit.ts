import type { Context } from '../context.js';
import type { Firings } from './firings.js';
import type { Outage, Outages } from './outages.js';

export interface AuditRow {
  action: string;
  details: string;
}

const idOf = ({ id }: Outage) => id;

/** Each opening, release, end and firing has exactly one row, and there are no others of their kinds. */
export function checkAuditRows(context: Context, outages: Outages, firings: Firings, rows: AuditRow[]) {
  const all = [...outages.all.values()];
  const expected = {
    'agent.offline_detected': all.map(idOf),
    'episode.released': all.filter(({ wasHeld, announced }) => wasHeld && announced).map(idOf),
    'agent.recovered': all.filter(({ ended }) => ended).map(idOf),
    'rule.fired': [...firings.all.values()].map(({ episodeId }) => episodeId),
  };
  for (const [action, episodeIds] of Object.entries(expected)) {
    const found: string[] = rows
      .filter((row) => row.action === action)
      .map((row) => JSON.parse(row.details).episodeId);
    const [has, wants] = [found, episodeIds].map((ids) => ids.toSorted().join(' '));
    if (has !== wants) context.fail('audit', `${action} has rows for [${has}], not [${wants}]`);
  }
}
