const DEFAULT_INTERVAL_MS = 10_000;
const MAX_WAIT_MS = 10_000;
const FIRST_ANSWER_TIMEOUT_MS = 1000;
const FIRST_BACKOFF_MS = 250;
const NEXT_ROUTE_MS = 50;
const RECONNECT_MS = 1000;
const MAX_UPGRADE_WAIT_MS = 300_000;

/** Random delays keep a fleet that lost its server from reconnecting all at once. */
function jitter(ms: number): number {
  return ms * (0.25 + 0.75 * Math.random());
}

/**
 * The SDK's delays and timeouts. An agent's timeout is at least three intervals, so a heartbeat that
 * is due has two more in which to get through. `cycles` counts how often every route has failed.
 */
export class Timing {
  #serverIntervalMs: number | undefined;

  get intervalMs(): number {
    return this.#serverIntervalMs ?? DEFAULT_INTERVAL_MS;
  }

  setIntervalMs(intervalMs: number): void {
    this.#serverIntervalMs = intervalMs;
  }

  /** The longest pause between tries. */
  get retryMs(): number {
    return Math.min(this.intervalMs, MAX_WAIT_MS);
  }

  /** Short at first, to leave a dead route quickly, then longer, so that a slow network gets through. */
  answerTimeoutMs(cycles: number): number {
    if (this.#serverIntervalMs === undefined)
      return Math.min(FIRST_ANSWER_TIMEOUT_MS * 2 ** cycles, MAX_WAIT_MS);
    return Math.min(cycles === 0 ? this.#serverIntervalMs / 2 : this.#serverIntervalMs, MAX_WAIT_MS);
  }

  nextRouteMs(): number {
    return jitter(Math.min(NEXT_ROUTE_MS, this.intervalMs / 10));
  }

  backoffMs(cycles: number): number {
    return jitter(Math.min(FIRST_BACKOFF_MS * 2 ** cycles, this.retryMs));
  }

  reconnectMs(): number {
    return jitter(Math.min(RECONNECT_MS, this.intervalMs / 2));
  }

  upgradeWaitMs(failedUpgrades: number): number {
    return jitter(Math.min(this.intervalMs * 2 ** failedUpgrades, MAX_UPGRADE_WAIT_MS));
  }
}
