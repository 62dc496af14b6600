import { useSyncExternalStore } from 'react';

const listeners = new Set<() => void>();
let serverAheadMs = 0;
let localNow = Date.now();

function tick(): void {
  localNow = Date.now();
  for (const listener of listeners) listener();
}
setInterval(tick, 1000);
document.addEventListener('visibilitychange', tick);

export function everySecond(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Countdowns follow the server's clock, since the browser's may be minutes off. */
export function noteServerTime(time: string): void {
  const aheadMs = Date.parse(time) - Date.now();
  // A difference under a second is only latency, and following it would make countdowns stutter.
  if (Math.abs(aheadMs - serverAheadMs) < 1000) return;
  serverAheadMs = aheadMs;
  tick();
}

/** The server's time, which moves once a second. */
export function useNow(): number {
  return useSyncExternalStore(everySecond, () => localNow + serverAheadMs);
}
