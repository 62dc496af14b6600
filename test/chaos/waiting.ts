import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../../src/support/time.js';

/** It only ends a run that is stuck. A missed run is paged late by twice the gaps since its slot. */
const PATIENCE_MS = 3 * MINUTE;

export class GaveUp extends Error {}

/** Gives what the condition found. */
export async function until<Found>(what: string, condition: () => Found | Promise<Found>, everyMs = 100) {
  const giveUpAt = Date.now() + PATIENCE_MS;
  for (;;) {
    const found = await condition();
    if (found) return found;
    if (Date.now() > giveUpAt) throw new GaveUp(`gave up waiting until ${what}`);
    await sleep(everyMs);
  }
}

export function sleepUpTo(ms: number) {
  return sleep(Math.random() * ms);
}

export function anyOf<Item>(items: Item[]): Item {
  return items[Math.floor(Math.random() * items.length)];
}
