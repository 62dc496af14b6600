import { type Clock, withTimeout } from './clock.js';
import { Refusal, reasonOf } from './errors.js';
import type { Settings } from './options.js';
import { type Ping, ping } from './ping.js';
import { Timing } from './timing.js';
import { nameOf } from './wire.js';

export interface RetryPolicy {
  /** How long to wait for each answer. */
  answerTimeoutMs: number;
  /** Ends the retries. Each server is still tried once, and a request in flight is still awaited. */
  stopRetrying: AbortSignal;
  /** Ends everything at once. */
  stopped: AbortSignal;
  /** Called when every server has failed once, and retries begin. */
  onRetrying?: (reason: string) => void;
}

function pause(clock: Clock, delayMs: number, cutShort: AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(delayMs, end);
    function end(): void {
      cancel();
      for (const signal of cutShort) signal.removeEventListener('abort', end);
      resolve();
    }
    for (const signal of cutShort) signal.addEventListener('abort', end);
  });
}

/** Gets a goodbye or a job's signal to one of the servers, over HTTP. It does not keep the process alive. */
export class PingSender {
  readonly #settings: Settings;
  readonly #timing = new Timing();
  #server: URL;

  constructor(settings: Settings, firstServer = settings.servers[0]) {
    this.#settings = settings;
    this.#server = firstServer;
  }

  /** Resolves to undefined once the ping is stored, or else to why it was not. */
  async send(message: Ping & { create: boolean }, policy: RetryPolicy): Promise<Error | undefined> {
    const { servers, credential, clock } = this.#settings;
    const { answerTimeoutMs, stopRetrying, stopped, onRetrying } = policy;
    const reasons = new Map<URL, string>();
    const summary = (): string =>
      [...reasons.values()].join(' or ').replaceAll(credential.secret, '[secret]');
    for (let tries = 1; ; tries++) {
      const server = this.#server;
      const target = { ...credential, server, create: message.create, answerTimeoutMs };
      try {
        await withTimeout({ clock, stopped }, answerTimeoutMs, (abandoned) =>
          ping(target, message, abandoned),
        );
        return undefined;
      } catch (error) {
        if (!stopped.aborted || !reasons.has(server))
          reasons.set(server, `${nameOf(server)} (${stopped.aborted ? 'no answer' : reasonOf(error)})`);
        if (error instanceof Refusal) return new Refusal(summary());
      }
      this.#server = servers[servers.indexOf(server) + 1] ?? servers[0];
      const cycles = tries / servers.length;
      if (Number.isInteger(cycles) && !stopRetrying.aborted && !stopped.aborted) {
        if (cycles === 1) onRetrying?.(summary());
        await pause(clock, this.#timing.backoffMs(cycles), [stopRetrying, stopped]);
      }
      if (stopped.aborted || (Number.isInteger(cycles) && stopRetrying.aborted)) return new Error(summary());
    }
  }
}
