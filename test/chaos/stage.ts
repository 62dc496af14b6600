import type { Cluster, Defer } from './cluster.js';
import type { Fleet } from './fleet/fleet.js';
import type { Trouble } from './fleet/troubles.js';
import { type Desk, startDesk, subscribeDesk } from './receivers/desk.js';
import type { Pager } from './receivers/pager.js';

/** What a scenario acts on, and where it notes what it did and saw. */
export interface Stage extends Cluster {
  defer: Defer;
  fleet: Fleet;
  troubles: Trouble[];
  /** These are subscribed to everything all through the run. The first always works. */
  pagers: Pager[];
  /** These hear only a part of the run, and must be left with nothing open. */
  guests: Pager[];
  desks: Desk[];
  windowMs: number;
  /** Set once the faults are over, after which no new trouble begins. */
  isOver: boolean;
  crashes: number;
  takeoverMs?: number;
  breaches: string[];
}

/** A desk that is subscribed to the label `team` with its own name. */
export async function addDesk(stage: Stage, team: string) {
  const desk = await startDesk(team, stage.defer);
  stage.desks.push(desk);
  await subscribeDesk(stage, desk, { team });
  return desk;
}
