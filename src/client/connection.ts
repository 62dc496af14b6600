import { type Clock, withTimeout } from './clock.js';
import { type ErrorCode, Refusal, reasonOf } from './errors.js';
import type { Settings, Status } from './options.js';
import { ping } from './ping.js';
import { CLOSE_REVOKED, Socket } from './socket.js';
import type { Timing } from './timing.js';
import { nameOf, type Target } from './wire.js';

export interface ConnectionOptions extends Pick<Settings, 'servers' | 'credential'> {
  timing: Timing;
  clock: Clock;
  stopped: AbortSignal;
  report(code: ErrorCode, message: string): void;
  /** A working socket closed. */
  onLost(): void;
  onRevoked(): void;
}

/** An agent's timeout is at least this many intervals, so the server never removes it for silence sooner. */
const INTERVALS_IN_TIMEOUT = 3;

/**
 * Gets heartbeats to a server. It tries its routes in a cycle, a WebSocket to each server and then
 * HTTP to each, and stays on one that works. Only an HTTP answer counts as a refusal of the token,
 * because a proxy may have stripped the Authorization header from a WebSocket upgrade.
 */
export class Connection {
  readonly #options: ConnectionOptions;
  readonly #reasons = new Map<URL, string>();
  #route = 0;
  #socket: Socket | undefined;
  #failures = 0;
  #refused = false;
  /** When the last heartbeat was stored. Only the wall clock counts time that the machine spent asleep. */
  #stored = { at: -Infinity, wallAt: -Infinity };
  #wasRemoved = false;
  #failedUpgrades = 0;
  #upgradeAt = -Infinity;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    options.stopped.addEventListener('abort', () => this.#dropSocket());
  }

  /** Every route has failed since the last stored heartbeat. */
  get isDown(): boolean {
    return this.#cycles > 0;
  }

  get needsSocket(): boolean {
    return !this.#isHttp && !this.#socket;
  }

  /** The server that works, or that is next to be tried. */
  get server(): URL {
    const { servers } = this.#options;
    return servers[this.#route % servers.length] ?? servers[0];
  }

  /** How long to wait after a failed heartbeat. */
  retryMs(): number {
    const { timing } = this.#options;
    if (this.#failures % this.#routes > 0) return timing.nextRouteMs();
    return this.#refused ? timing.retryMs : timing.backoffMs(this.#cycles);
  }

  /** Tries the current route, and says whether the heartbeat was stored. */
  async beat(status: Status | undefined): Promise<boolean> {
    const target = this.#target;
    try {
      await this.#attempt((abandoned) =>
        this.#isHttp ? ping(target, { status }, abandoned) : this.#beatOnSocket(status),
      );
      return true;
    } catch (error) {
      if (error instanceof Refusal && !target.create) this.#wasRemoved = true;
      this.#fail(error);
      return false;
    }
  }

  /** Tries a WebSocket again. It runs just after an HTTP heartbeat, so a failure cannot delay one. */
  async upgrade(status: Status | undefined): Promise<void> {
    const { clock, timing, servers } = this.#options;
    if (!this.#isHttp || clock.now() < this.#upgradeAt) return;
    try {
      await this.#attempt(() => this.#beatOnSocket(status));
      this.#route -= servers.length;
    } catch {
      this.#upgradeAt = clock.now() + timing.upgradeWaitMs(++this.#failedUpgrades);
    }
  }

  get #routes(): number {
    return 2 * this.#options.servers.length;
  }

  get #cycles(): number {
    return Math.floor(this.#failures / this.#routes);
  }

  get #isHttp(): boolean {
    return this.#route >= this.#options.servers.length;
  }

  /** Enrols again only after a silence: an agent that vanished while it reported was removed on purpose. */
  get #mayEnrol(): boolean {
    const { credential, clock, timing } = this.#options;
    const silentMs = Math.max(clock.now() - this.#stored.at, Date.now() - this.#stored.wallAt);
    return (
      !!credential.enrolment && !this.#wasRemoved && silentMs >= INTERVALS_IN_TIMEOUT * timing.intervalMs
    );
  }

  get #target(): Target {
    const { credential, timing } = this.#options;
    const answerTimeoutMs = timing.answerTimeoutMs(this.#cycles);
    return { ...credential, server: this.server, create: this.#mayEnrol, answerTimeoutMs };
  }

  async #attempt(send: (abandoned: AbortSignal) => Promise<number>): Promise<void> {
    const { timing, clock } = this.#options;
    try {
      timing.setIntervalMs(await withTimeout(this.#options, timing.answerTimeoutMs(this.#cycles), send));
    } catch (error) {
      this.#dropSocket();
      throw error;
    }
    this.#stored = { at: clock.now(), wallAt: Date.now() };
    this.#wasRemoved = false;
    this.#refused = false;
    this.#failures = 0;
  }

  async #beatOnSocket(status: Status | undefined): Promise<number> {
    const intervalMs = await (this.#socket ??= this.#openSocket()).beat(status);
    this.#failedUpgrades = 0;
    this.#upgradeAt = -Infinity;
    return intervalMs;
  }

  #openSocket(): Socket {
    const target = this.#target;
    const socket: Socket = new Socket(target, (code) => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      if (code !== CLOSE_REVOKED || this.#mayEnrol) return this.#options.onLost();
      const what = target.enrolment ? 'key' : 'token';
      this.#refuse(`the ${what} was revoked or the agent removed. Heartbeats have stopped`);
      this.#options.onRevoked();
    });
    return socket;
  }

  #dropSocket(): void {
    this.#socket?.drop();
    this.#socket = undefined;
  }

  #refuse(reason: string): void {
    this.#refused = true;
    this.#options.report('refused', `${nameOf(this.server)} refused the heartbeat: ${reason}`);
  }

  #fail(error: unknown): void {
    if (error instanceof Refusal) this.#refuse(error.message);
    if (this.#isHttp) this.#reasons.set(this.server, reasonOf(error));
    this.#route = (this.#route + 1) % this.#routes;
    this.#failures++;
    if (!this.isDown || this.#refused) return;
    const reasons = [...this.#reasons].map(([server, reason]) => `${nameOf(server)} (${reason})`);
    this.#options.report('unreachable', `Heartbeats do not reach ${reasons.join(' or ')}. Still trying.`);
  }
}
