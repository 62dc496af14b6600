import { within } from './clock.js';
import { type ErrorCode, reasonOf, StillhereError } from './errors.js';
import { sayGoodbye } from './goodbye.js';
import { Link } from './link.js';
import { type Settings, STATUS_RULE, STATUSES, type Status } from './options.js';
import { Pacing } from './pacing.js';

/** Statuses set in quick succession share one heartbeat. */
const STATUS_DELAY_MS = 50;
/** Node cannot unreference a connection that is being made, so the process gets a moment without one. */
const MIN_PAUSE_MS = 10;
const CLOSE_PATIENCE_MS = 2000;

/** Decides when to beat. One round runs at a time, and nothing in it throws. */
export class Heart {
  readonly #settings: Settings;
  readonly #pacing = new Pacing();
  readonly #stop = new AbortController();
  readonly #stopHealthChecks = new AbortController();
  readonly #link: Link;
  readonly #reported = new Set<ErrorCode>();
  #status: Status | undefined;
  /** Counts what the server has to hear: the start, then each change of status. */
  #news = 1;
  #storedNews = 0;
  #state: 'beating' | 'retrying' | 'unhealthy' = 'beating';
  /** Absent during a round. */
  #next: { at: number; cancel(): void } | undefined;
  #closed: Promise<void> | undefined;
  #left: Promise<void> | undefined;
  #finishClosing: (() => void) | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#status = settings.status;
    this.#link = new Link({
      ...settings,
      pacing: this.#pacing,
      stopped: this.#stop.signal,
      report: (code, message) => this.#report(code, message),
      onLost: () => this.#hurry(this.#pacing.reconnectMs()),
      onRevoked: () => this.#halt(),
    });
    // The host's callbacks may use what `connect` is about to return.
    queueMicrotask(() => void this.#round());
  }

  setStatus(status: Status): void {
    if (!STATUSES.includes(status)) return this.#report('bad-status', `status: ${STATUS_RULE}`);
    if (this.#closed || status === this.#status) return;
    this.#status = status;
    this.#news++;
    if (this.#state === 'beating') this.#hurry(STATUS_DELAY_MS);
  }

  close(): Promise<void> {
    return this.#left ?? this.#close({ finishRound: false });
  }

  goodbye(): Promise<void> {
    // A beat that the goodbye overtook would bring the agent back.
    this.#left ??= this.#close({ finishRound: true }).then(async () => {
      const reason = await sayGoodbye(this.#settings, this.#link.server);
      if (reason) this.#tell('unreachable', `The goodbye did not reach ${reason}.`);
    });
    return this.#left;
  }

  #close({ finishRound }: { finishRound: boolean }): Promise<void> {
    this.#closed ??= new Promise((resolve) => {
      // Without a hold, a process that awaits this would exit in the middle of the wait.
      const cancel = this.#settings.clock.after(CLOSE_PATIENCE_MS, () => this.#halt(), { holdProcess: true });
      this.#finishClosing = () => {
        cancel();
        resolve();
      };
      this.#stopHealthChecks.abort();
      if (finishRound && !this.#next && !this.#stop.signal.aborted) return;
      if (!this.#hasNewsToSend) this.#halt();
      else if (this.#state === 'unhealthy') this.#hurry(STATUS_DELAY_MS);
    });
    return this.#closed;
  }

  get #hasNewsToSend(): boolean {
    // While health fails nothing is tried, so a link that was down may be back.
    const mayGetThrough = this.#state === 'unhealthy' || !this.#link.isDown;
    return !this.#stop.signal.aborted && mayGetThrough && this.#storedNews < this.#news;
  }

  #halt(): void {
    this.#stop.abort();
    this.#stopHealthChecks.abort();
    this.#next?.cancel();
    this.#next = undefined;
    this.#finishClosing?.();
  }

  #haltIfClosing(): void {
    if (this.#closed && !this.#hasNewsToSend) this.#halt();
  }

  #schedule(delayMs: number): void {
    const { clock } = this.#settings;
    this.#next?.cancel();
    this.#next = { at: clock.now() + delayMs, cancel: clock.after(delayMs, () => void this.#round()) };
  }

  #hurry(delayMs: number): void {
    if (this.#next && this.#settings.clock.now() + delayMs < this.#next.at) this.#schedule(delayMs);
  }

  async #round(): Promise<void> {
    this.#next = undefined;
    const pauseMs = await this.#beat();
    this.#haltIfClosing();
    if (this.#stop.signal.aborted) return;
    this.#schedule(Math.max(pauseMs, MIN_PAUSE_MS));
    if (this.#state === 'unhealthy' && this.#closed) this.#hurry(STATUS_DELAY_MS);
    if (this.#state !== 'beating') return;
    // What happened during the round could not hurry the next.
    if (this.#hasNewsToSend) this.#hurry(STATUS_DELAY_MS);
    if (this.#link.needsSocket) this.#hurry(this.#pacing.reconnectMs());
  }

  /** Resolves to the pause before the next round. */
  async #beat(): Promise<number> {
    const { clock } = this.#settings;
    const startedAt = clock.now();
    // Connecting and setting a status are heartbeats too, so nothing goes out ahead of this.
    if (!(await this.#mayBeat())) {
      this.#state = 'unhealthy';
      return startedAt + this.#pacing.retryMs - clock.now();
    }
    this.#state = 'retrying';
    const news = this.#news;
    if (!(await this.#link.beat(this.#status))) return this.#link.retryMs();
    this.#state = 'beating';
    this.#storedNews = news;
    this.#reported.clear();
    this.#haltIfClosing();
    if (!this.#closed) await this.#link.upgrade(this.#status);
    return startedAt + this.#pacing.intervalMs - clock.now();
  }

  async #mayBeat(): Promise<boolean> {
    const { health, clock } = this.#settings;
    // An agent that has never beaten never pages, and a last status has no later chance.
    if (!health || this.#storedNews === 0 || this.#closed) return true;
    const stopped = this.#stopHealthChecks.signal;
    const paused = 'Heartbeats are paused until the health check passes';
    try {
      if (await within({ clock, stopped }, this.#pacing.intervalMs, () => health())) return true;
      this.#report('unhealthy', `${paused}.`);
    } catch (cause) {
      if (!stopped.aborted) this.#report('unhealthy', `${paused}: ${reasonOf(cause)}`, { cause });
    }
    return false;
  }

  #report(code: ErrorCode, message: string, options?: ErrorOptions): void {
    if (!this.#stop.signal.aborted) this.#tell(code, message, options);
  }

  #tell(code: ErrorCode, message: string, options?: ErrorOptions): void {
    if (this.#reported.has(code)) return;
    this.#reported.add(code);
    const { credential, onError } = this.#settings;
    const error = new StillhereError(code, message.replaceAll(credential.secret, '[secret]'), options);
    // A handler that fails has nowhere left to be reported.
    Promise.resolve(error)
      .then(onError)
      .catch(() => {});
  }
}
