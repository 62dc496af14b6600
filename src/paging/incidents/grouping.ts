import type { Queries } from '../../db/database.js';
import type { Drafts } from '../../db/drafts.js';
import { distinct, groupBy, indexBy, pluck } from '../../support/collections.js';
import type { WatchedTime } from '../../time/watched-time.js';
import type { HoldKind } from '../holds/hold.js';
import type { OutageRow } from '../outages/outage.js';
import type { Reviewed, Step } from '../outages/review.js';
import { isNewFailure, isNewlyConfirmed, isWorseThanSeen } from '../outages/review.js';
import { settleDoubts } from './doubts.js';
import { Ledger } from './ledger.js';
import { Placement } from './placement.js';
import type { FleetView } from './silent-together.js';

/** The holds under which an outage is counted in an incident. A silenced outage is not, nor one that is still waiting. */
const COUNTED: (HoldKind | undefined)[] = ['parent_down', 'pool_enough', 'pool_down'];

export function isCounted({ state, hold }: Step): boolean {
  const awaitsParent = hold?.kind === 'parent_down' && hold.holders.length === 0;
  return state === 'held' && COUNTED.includes(hold?.kind) && !awaitsParent;
}

/** Works out what a review means for incidents: which outages join which, and which incidents end. */
export async function groupOutages(
  db: Queries,
  watched: WatchedTime,
  { steps, settingsOf }: Reviewed,
  outages: Drafts<OutageRow>,
): Promise<Ledger> {
  const ledger = new Ledger(db, watched);
  await ledger.read(pluck(outages.rows, 'incidentSeq'));
  const firing = steps.filter(({ before, state }) => before.state === 'held' && state === 'firing');
  const fires = new Set(pluck(firing, 'outage'));
  for (const step of firing) ledger.leave(step);
  const unplaced = steps.filter(
    (step) => isCounted(step) && !fires.has(step.outage) && !ledger.open(step.outage.incidentSeq),
  );
  const held = [...indexBy(unplaced, ({ outage }) => outage.seq).values()];
  if (firing.length + held.length > 0) await ledger.readRecent();
  const fleetOf = (project: string): FleetView => ({ db, watched, settings: settingsOf(project) });
  for (const [project, ofProject] of groupBy([...firing, ...held], ({ outage }) => outage.project)) {
    const [own, others] = [
      ofProject.filter(({ outage }) => fires.has(outage)),
      ofProject.filter(({ outage }) => !fires.has(outage)),
    ];
    await new Placement(fleetOf(project), ledger, outages).place(own, others);
  }
  await settleDoubts(
    db,
    outages,
    distinct([...fires, ...pluck(steps.filter(isNewlyConfirmed), 'outage')]),
    watched.steady,
  );
  for (const step of steps) {
    if (step.before.reason !== step.episode.reason && step.news !== 'ended') ledger.changeReason(step);
    if (isNewFailure(step) || isNewlyConfirmed(step) || isWorseThanSeen(step))
      ledger.unacknowledge(step.outage);
    if (step.state === 'resolved') ledger.resolve(step);
  }
  await ledger.endIdle(steps.map(({ outage }) => outage.incidentSeq));
  return ledger;
}
