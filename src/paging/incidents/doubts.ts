import { sql } from 'kysely';
import type { Queries } from '../../db/database.js';
import { Drafts } from '../../db/drafts.js';
import { distinct, groupBy, pluck } from '../../support/collections.js';
import type { OutageRow } from '../outages/outage.js';
import { confirm } from '../outages/outage.js';

/**
 * A silent agent is no longer in doubt once its incident has another that is surely silent, since they have one cause.
 * A job stays in doubt, because only a label ties it to them.
 */
export async function settleDoubts(
  db: Queries,
  outages: Drafts<OutageRow>,
  joined: OutageRow[],
  steady: number,
): Promise<void> {
  if (joined.length === 0) return;
  const stored = await db.query
    .selectFrom('stillhere_outages')
    .selectAll()
    .where(db.engine.isAnyOf('incidentSeq', distinct(pluck(joined, 'incidentSeq'))))
    .where(sql<boolean>`"isUnconfirmed" = 1 and state || '' = 'firing'`)
    .execute();
  for (const outage of stored) outages.add(outage);
  const inDoubt = outages.rows.filter(
    ({ isUnconfirmed, state, reason }) => isUnconfirmed && state === 'firing' && reason === 'silence',
  );
  for (const [incidentSeq, ofIncident] of groupBy(inDoubt, (outage) => outage.incidentSeq)) {
    const sure = { incidentSeq, isUnconfirmed: 0, reason: 'silence', state: 'firing' } as const;
    const isSure = (outage: OutageRow): boolean =>
      outage.incidentSeq === incidentSeq &&
      !outage.isUnconfirmed &&
      outage.reason === sure.reason &&
      outage.state === sure.state;
    const select = db.query
      .selectFrom('stillhere_outages')
      .select('seq')
      .where((eb) => eb.and(sure))
      .limit(1);
    if (outages.rows.some(isSure) || (await select.executeTakeFirst()))
      for (const outage of ofIncident) confirm(outage, steady);
  }
}
