import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../../src/support/time.js';

/** Generous, because it only ends a run that is stuck. */
const PATIENCE_MS = 2 * MINUTE;

export class GaveUp extends Error {}

export async function until(what: string, condition: () => unknown) {
  const giveUpAt = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    if (Date.now() > giveUpAt) throw new GaveUp(`gave up waiting until ${what}`);
    await sleep(100);
  }
}

export function sleepUpTo(ms: number) {
  return sleep(Math.random() * ms);
}

export function anyOf<Item>(items: Item[]): Item {
  return items[Math.floor(Math.random() * items.length)];
}
