import { setImmediate } from 'node:timers/promises';

/** Times a process's own work. Stored times come from the database's clock instead. */
export interface Clock {
  /** Milliseconds from an arbitrary start. Never steps. */
  now(): number;
  /** Calls back once after the delay, unless the returned function is called first. */
  after(delayMs: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.ceil(delayMs)).unref();
    return () => clearTimeout(timer);
  },
};

/** SQLite answers without touching the event loop, so long jobs pause to let heartbeats in. */
export function yieldToIo(): Promise<void> {
  return setImmediate();
}
