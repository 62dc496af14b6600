import { withTimeout } from './clock.js';
import { Connection } from './connection.js';
import { type ErrorCode, reasonOf, StillhereError } from './errors.js';
import { sayGoodbye } from './goodbye.js';
import { type Settings, STATUS_RULE, STATUSES, type Status } from './options.js';
import { Timing } from './timing.js';

/** Statuses set in quick succession share one heartbeat. */
const STATUS_DELAY_MS = 50;
/** A connection attempt keeps Node alive, so a pause between attempts lets the process exit. */
const MIN_PAUSE_MS = 10;
const CLOSE_TIMEOUT_MS = 2000;

/** Decides when to send heartbeats. One round runs at a time, and nothing in it throws. */
export class HeartbeatLoop {
  readonly #settings: Settings;
  readonly #timing = new Timing();
  readonly #stop = new AbortController();
  readonly #stopHealthChecks = new AbortController();
  readonly #connection: Connection;
  readonly #reported = new Set<ErrorCode>();
  #status: Status | undefined;
  /** Starts at 1 and rises with each change of status. The server is up to date once it has stored this. */
  #version = 1;
  #storedVersion = 0;
  #state: 'beating' | 'retrying' | 'unhealthy' = 'beating';
  /** The timer of the next round; undefined while a round runs. */
  #next: { at: number; cancel(): void } | undefined;
  #closed: Promise<void> | undefined;
  #saidGoodbye: Promise<void> | undefined;
  #finishClosing: (() => void) | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#status = settings.status;
    this.#connection = new Connection({
      ...settings,
      timing: this.#timing,
      stopped: this.#stop.signal,
      report: (code, message) => this.#report(code, message),
      onLost: () => this.#bringForward(this.#timing.reconnectMs()),
      onRevoked: () => this.#halt(),
    });
    // Deferred, because the application's callbacks may use the object that `connect` has yet to return.
    queueMicrotask(() => void this.#round());
  }

  setStatus(status: Status): void {
    if (!STATUSES.includes(status)) return this.#report('bad-status', `status: ${STATUS_RULE}`);
    if (this.#closed || status === this.#status) return;
    this.#status = status;
    this.#version++;
    if (this.#state === 'beating') this.#bringForward(STATUS_DELAY_MS);
  }

  close(): Promise<void> {
    return this.#saidGoodbye ?? this.#close({ finishRound: false });
  }

  goodbye(): Promise<void> {
    // A heartbeat in flight is awaited: if it arrived after the goodbye, it would bring the agent back.
    this.#saidGoodbye ??= this.#close({ finishRound: true }).then(async () => {
      const reason = await sayGoodbye(this.#settings, this.#connection.server);
      if (reason) this.#callOnError('unreachable', `The goodbye did not reach ${reason}.`);
    });
    return this.#saidGoodbye;
  }

  #close({ finishRound }: { finishRound: boolean }): Promise<void> {
    this.#closed ??= new Promise((resolve) => {
      // This timer keeps the process alive, which would otherwise exit while it awaits the close.
      const cancel = this.#settings.clock.after(CLOSE_TIMEOUT_MS, () => this.#halt(), { holdProcess: true });
      this.#finishClosing = () => {
        cancel();
        resolve();
      };
      this.#stopHealthChecks.abort();
      if (finishRound && !this.#next && !this.#stop.signal.aborted) return;
      if (!this.#hasUnsentVersion) this.#halt();
      else if (this.#state === 'unhealthy') this.#bringForward(STATUS_DELAY_MS);
    });
    return this.#closed;
  }

  get #hasUnsentVersion(): boolean {
    // Nothing is sent while the health check fails, so a connection that was down may work by now.
    const mayGetThrough = this.#state === 'unhealthy' || !this.#connection.isDown;
    return !this.#stop.signal.aborted && mayGetThrough && this.#storedVersion < this.#version;
  }

  #halt(): void {
    this.#stop.abort();
    this.#stopHealthChecks.abort();
    this.#next?.cancel();
    this.#next = undefined;
    this.#finishClosing?.();
  }

  #haltIfClosing(): void {
    if (this.#closed && !this.#hasUnsentVersion) this.#halt();
  }

  #schedule(delayMs: number): void {
    const { clock } = this.#settings;
    this.#next?.cancel();
    this.#next = { at: clock.now() + delayMs, cancel: clock.after(delayMs, () => void this.#round()) };
  }

  #bringForward(delayMs: number): void {
    if (this.#next && this.#settings.clock.now() + delayMs < this.#next.at) this.#schedule(delayMs);
  }

  async #round(): Promise<void> {
    this.#next = undefined;
    const pauseMs = await this.#beat();
    this.#haltIfClosing();
    if (this.#stop.signal.aborted) return;
    this.#schedule(Math.max(pauseMs, MIN_PAUSE_MS));
    if (this.#state === 'unhealthy' && this.#closed) this.#bringForward(STATUS_DELAY_MS);
    if (this.#state !== 'beating') return;
    // The status may have changed, or the socket closed, while there was no timer to bring forward.
    if (this.#hasUnsentVersion) this.#bringForward(STATUS_DELAY_MS);
    if (this.#connection.needsSocket) this.#bringForward(this.#timing.reconnectMs());
  }

  /** Resolves to the pause before the next round. */
  async #beat(): Promise<number> {
    const { clock } = this.#settings;
    const startedAt = clock.now();
    // Connecting and setting a status count as heartbeats too, so the health check comes before both.
    if (!(await this.#maySend())) {
      this.#state = 'unhealthy';
      return startedAt + this.#timing.retryMs - clock.now();
    }
    this.#state = 'retrying';
    const version = this.#version;
    if (!(await this.#connection.beat(this.#status))) return this.#connection.retryMs();
    this.#state = 'beating';
    this.#storedVersion = version;
    this.#reported.clear();
    this.#haltIfClosing();
    if (!this.#closed) await this.#connection.upgrade(this.#status);
    return startedAt + this.#timing.intervalMs - clock.now();
  }

  async #maySend(): Promise<boolean> {
    const { health, clock } = this.#settings;
    // Always send the first heartbeat, or a stuck agent would never page, and the last status on close.
    if (!health || this.#storedVersion === 0 || this.#closed) return true;
    const stopped = this.#stopHealthChecks.signal;
    const paused = 'Heartbeats are paused until the health check passes';
    try {
      if (await withTimeout({ clock, stopped }, this.#timing.intervalMs, () => health())) return true;
      this.#report('unhealthy', `${paused}.`);
    } catch (cause) {
      if (!stopped.aborted) this.#report('unhealthy', `${paused}: ${reasonOf(cause)}`, { cause });
    }
    return false;
  }

  #report(code: ErrorCode, message: string, options?: ErrorOptions): void {
    if (!this.#stop.signal.aborted) this.#callOnError(code, message, options);
  }

  #callOnError(code: ErrorCode, message: string, options?: ErrorOptions): void {
    if (this.#reported.has(code)) return;
    this.#reported.add(code);
    const { credential, onError } = this.#settings;
    const error = new StillhereError(code, message.replaceAll(credential.secret, '[secret]'), options);
    // An error in the handler itself is dropped, since there is nowhere to report it.
    Promise.resolve(error)
      .then(onError)
      .catch(() => {});
  }
}
