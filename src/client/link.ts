import { type Clock, within } from './clock.js';
import { type ErrorCode, Refusal, reasonOf } from './errors.js';
import type { Settings, Status } from './options.js';
import type { Pacing } from './pacing.js';
import { ping } from './ping.js';
import { CLOSE_REVOKED, Socket } from './socket.js';
import { nameOf, type Target } from './wire.js';

export interface LinkOptions extends Pick<Settings, 'servers' | 'credential'> {
  pacing: Pacing;
  clock: Clock;
  stopped: AbortSignal;
  report(code: ErrorCode, message: string): void;
  /** A working socket closed. */
  onLost(): void;
  onRevoked(): void;
}

/** The server's timeout is at least this long, so it clears no agent away sooner. */
const INTERVALS_IN_TIMEOUT = 3;

/**
 * Gets heartbeats to a server. Its routes form a ring: a WebSocket to each server, then HTTP to
 * each. It stays on a route that works, and takes the next after a failure. So a refused upgrade
 * proves nothing about the token, whose header a proxy may have stripped: only HTTP's answer does.
 */
export class Link {
  readonly #options: LinkOptions;
  readonly #reasons = new Map<URL, string>();
  #route = 0;
  #socket: Socket | undefined;
  #failures = 0;
  #refused = false;
  /** When the last heartbeat was stored, by both clocks: only the wall's runs while the machine sleeps. */
  #stored = { at: -Infinity, wallAt: -Infinity };
  #wasRemoved = false;
  #failedUpgrades = 0;
  #upgradeAt = -Infinity;

  constructor(options: LinkOptions) {
    this.#options = options;
    options.stopped.addEventListener('abort', () => this.#dropSocket());
  }

  /** Every route has failed since the last stored heartbeat. */
  get isDown(): boolean {
    return this.#laps > 0;
  }

  get needsSocket(): boolean {
    return !this.#isHttp && !this.#socket;
  }

  /** The one that works, or is next to be tried. */
  get server(): URL {
    const { servers } = this.#options;
    return servers[this.#route % servers.length] ?? servers[0];
  }

  /** The pause that a failed beat calls for. */
  retryMs(): number {
    const { pacing } = this.#options;
    if (this.#failures % this.#routes > 0) return pacing.nextRouteMs();
    return this.#refused ? pacing.retryMs : pacing.backoffMs(this.#laps);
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

  /** Follows a beat over HTTP, so that trying a WebSocket again never makes one late. */
  async upgrade(status: Status | undefined): Promise<void> {
    const { clock, pacing, servers } = this.#options;
    if (!this.#isHttp || clock.now() < this.#upgradeAt) return;
    try {
      await this.#attempt(() => this.#beatOnSocket(status));
      this.#route -= servers.length;
    } catch {
      this.#upgradeAt = clock.now() + pacing.upgradeWaitMs(++this.#failedUpgrades);
    }
  }

  get #routes(): number {
    return 2 * this.#options.servers.length;
  }

  get #laps(): number {
    return Math.floor(this.#failures / this.#routes);
  }

  get #isHttp(): boolean {
    return this.#route >= this.#options.servers.length;
  }

  /** An agent that vanishes while it is beating was removed on purpose. After a silence it may have been cleared. */
  get #mayEnrol(): boolean {
    const { credential, clock, pacing } = this.#options;
    const silentMs = Math.max(clock.now() - this.#stored.at, Date.now() - this.#stored.wallAt);
    return (
      !!credential.enrolment && !this.#wasRemoved && silentMs >= INTERVALS_IN_TIMEOUT * pacing.intervalMs
    );
  }

  get #target(): Target {
    return { ...this.#options.credential, server: this.server, create: this.#mayEnrol };
  }

  async #attempt(send: (abandoned: AbortSignal) => Promise<number>): Promise<void> {
    const { pacing, clock } = this.#options;
    try {
      pacing.learn(await within(this.#options, pacing.patienceMs(this.#laps), send));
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
