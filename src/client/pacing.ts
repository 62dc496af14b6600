const DEFAULT_INTERVAL_MS = 10_000;
const MAX_WAIT_MS = 10_000;
const FIRST_PATIENCE_MS = 1000;
const FIRST_BACKOFF_MS = 250;
const NEXT_ROUTE_MS = 50;
const RECONNECT_MS = 1000;
const MAX_UPGRADE_WAIT_MS = 300_000;

/** Spreads out a fleet that lost its server in the same instant. */
function jitter(ms: number): number {
  return ms * (0.25 + 0.75 * Math.random());
}

/**
 * How long to wait for what. The server's timeout is at least three intervals, so a beat that is due
 * leaves two for finding a way through. A lap is one failed try of every route.
 */
export class Pacing {
  #toldMs: number | undefined;

  get intervalMs(): number {
    return this.#toldMs ?? DEFAULT_INTERVAL_MS;
  }

  learn(intervalMs: number): void {
    this.#toldMs = intervalMs;
  }

  /** The longest pause between tries. */
  get retryMs(): number {
    return Math.min(this.intervalMs, MAX_WAIT_MS);
  }

  /** For an answer. It starts short, to get past a black hole, and grows, to get through a slow link. */
  patienceMs(laps: number): number {
    if (this.#toldMs === undefined) return Math.min(FIRST_PATIENCE_MS * 2 ** laps, MAX_WAIT_MS);
    return Math.min(laps === 0 ? this.#toldMs / 2 : this.#toldMs, MAX_WAIT_MS);
  }

  nextRouteMs(): number {
    return jitter(Math.min(NEXT_ROUTE_MS, this.intervalMs / 10));
  }

  backoffMs(laps: number): number {
    return jitter(Math.min(FIRST_BACKOFF_MS * 2 ** laps, this.retryMs));
  }

  reconnectMs(): number {
    return jitter(Math.min(RECONNECT_MS, this.intervalMs / 2));
  }

  upgradeWaitMs(failedUpgrades: number): number {
    return jitter(Math.min(this.intervalMs * 2 ** failedUpgrades, MAX_UPGRADE_WAIT_MS));
  }
}
