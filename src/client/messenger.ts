import { type Clock, within } from './clock.js';
import { Refusal, reasonOf } from './errors.js';
import type { Settings } from './options.js';
import { Pacing } from './pacing.js';
import { type Ping, ping } from './ping.js';
import { nameOf } from './wire.js';

export interface Effort {
  /** For each answer. */
  patienceMs: number;
  /** Ends the retries. Each server is still tried once, and a request in flight is still awaited. */
  enough: AbortSignal;
  /** Ends everything at once. */
  stopped: AbortSignal;
  /** Every server has failed once, and retries begin. */
  onTrouble?: (reason: string) => void;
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
export class Messenger {
  readonly #settings: Settings;
  readonly #pacing = new Pacing();
  #server: URL;

  constructor(settings: Settings, firstServer = settings.servers[0]) {
    this.#settings = settings;
    this.#server = firstServer;
  }

  /** Resolves to nothing once it is stored, or else to why it was not. */
  async send(message: Ping & { create: boolean }, effort: Effort): Promise<Error | undefined> {
    const { servers, credential, clock } = this.#settings;
    const { patienceMs, enough, stopped, onTrouble } = effort;
    const reasons = new Map<URL, string>();
    const summary = (): string =>
      [...reasons.values()].join(' or ').replaceAll(credential.secret, '[secret]');
    for (let tries = 1; ; tries++) {
      const server = this.#server;
      const target = { ...credential, server, create: message.create };
      try {
        await within({ clock, stopped }, patienceMs, (abandoned) => ping(target, message, abandoned));
        return undefined;
      } catch (error) {
        if (!stopped.aborted || !reasons.has(server))
          reasons.set(server, `${nameOf(server)} (${stopped.aborted ? 'no answer' : reasonOf(error)})`);
        if (error instanceof Refusal) return new Refusal(summary());
      }
      this.#server = servers[servers.indexOf(server) + 1] ?? servers[0];
      const laps = tries / servers.length;
      if (Number.isInteger(laps) && !enough.aborted && !stopped.aborted) {
        if (laps === 1) onTrouble?.(summary());
        await pause(clock, this.#pacing.backoffMs(laps), [enough, stopped]);
      }
      if (stopped.aborted || (Number.isInteger(laps) && enough.aborted)) return new Error(summary());
    }
  }
}
