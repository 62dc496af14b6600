import type { Selectable } from 'kysely';
import type { OutageState, OutageTable } from '../tables.js';

export type OutageRow = Selectable<OutageTable>;

/** What is true of an outage's latest episode and its subject. */
export type Facts = { isOpen: true; isHeld: boolean } | { isOpen: false; isStable: boolean };

/**
 * The one function that moves an outage. A hold keeps it from firing but never takes that back, and one that ends
 * while it is held has nobody to tell. Once it has fired, it is over only when its subject is stable or gone.
 */
export function nextState(state: OutageState, facts: Facts): OutageState {
  if (state === 'resolved') return state;
  if (facts.isOpen) return state === 'held' && facts.isHeld ? 'held' : 'firing';
  return state === 'held' || facts.isStable ? 'resolved' : 'settling';
}

/** The same for every outage of one agent or pool. */
export function subjectOf({ agentKey, poolKey }: Pick<OutageRow, 'agentKey' | 'poolKey'>): string {
  return agentKey === null ? `pool ${poolKey}` : `agent ${agentKey}`;
}

/** Ends an outage's doubt because of other trouble. Its next review tells its subscribers. */
export function confirm(outage: OutageRow, steady: number): void {
  Object.assign(outage, { isUnconfirmed: 0, reviewAt: steady });
}
