import { LRUCache } from 'lru-cache';
import type { SelfReports } from '../agents/heartbeats/self-reports.js';
import { HOUR } from '../support/time.js';

const MAX_SHOWN = 5;
const REFRESH_MS = HOUR;

/** Records what pings had that was not understood. A script sends the same every time, and that is written once an hour. */
export class IgnoredParts {
  readonly #reports: SelfReports;
  /** With `max` in place of `maxSize`, it would allocate all its slots at start-up. */
  readonly #written = new LRUCache<number, { text: string; at: number }>({
    maxSize: 200_000,
    sizeCalculation: () => 1,
  });

  constructor(reports: SelfReports) {
    this.#reports = reports;
  }

  /** Gives the parts to name in the answer. */
  async record(key: number, parts: string[], now: number): Promise<string[]> {
    const shown = [...new Set(parts)];
    if (shown.length > MAX_SHOWN) shown.splice(MAX_SHOWN, Infinity, `${shown.length - MAX_SHOWN} more`);
    const text = shown.join();
    const last = this.#written.get(key);
    if (last?.text !== text || Math.abs(now - last.at) >= REFRESH_MS) {
      await this.#reports.ignored(key, shown);
      this.#written.set(key, { text, at: now });
    }
    return shown;
  }
}
