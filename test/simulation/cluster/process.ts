import type { MailRequest } from '../../../src/delivery/net/smtp.js';
import type { HttpReply, HttpRequest } from '../../../src/delivery/net/transport.js';
import { Replica } from '../../../src/runtime/replica.js';
import type { Clock } from '../../../src/support/async/clock.js';
import type { Sender } from '../checker/inbox/channel.js';
import type { Cluster } from './cluster.js';
import type { Client } from './database.js';
import type { StepFault } from './faults.js';

/** Long enough for a heartbeat to get in. */
const HESITATION_MS = 300;
const STORES_HEARTBEATS = /^update "?agents"? set "lastSeen"/;

/** An error that the simulation caused. Any other in a replica's log is a fault of the product. */
class Injected extends Error {
  constructor(readonly code: string) {
    super(`injected ${code}`);
  }
}

function never() {
  return new Promise<never>(() => {});
}

/** One life of a replica: its timers, connection and requests all stop when it freezes or dies. */
export class Process implements Clock, Client, Sender {
  readonly replica: Replica;
  listening = false;
  watching = false;
  ended = false;
  troubledUntil = -Infinity;
  readonly #cluster: Cluster;
  readonly #onEnd = new Set<() => void>();
  #frozenUntil = 0;
  #cutOffUntil = 0;
  #hesitationMs = 0;

  constructor(
    readonly name: string,
    cluster: Cluster,
  ) {
    this.#cluster = cluster;
    const { context, database, keyring, settings } = cluster;
    const error = (entry: { err?: unknown }, message?: string) => {
      const { err } = entry;
      if (err instanceof Injected || (err instanceof Error && /did not finish/.test(err.message))) return;
      context.fail(
        'no crash',
        `${name} logged: ${message} ${err instanceof Error ? err.stack : JSON.stringify(entry)}`,
      );
    };
    this.replica = new Replica({
      db: database.connect(this),
      keyring,
      transport: {
        post: (request) => this.#post(request),
        mail: (request) => this.#mail(request),
      },
      settings,
      clock: this,
      publicUrl: () => 'http://stillhere.test',
      catchUp: async () => {},
      log: { info() {}, warn() {}, error },
    });
  }

  get isHealthy() {
    return this.watching && this.now() >= this.troubledUntil;
  }

  now() {
    return this.#cluster.context.clock.now();
  }

  after(delayMs: number, callback: () => void) {
    const { clock, pollsLateMs } = this.#cluster.context;
    const fire = () => {
      if (this.ended) return;
      if (this.now() < this.#frozenUntil) cancel = clock.after(this.#frozenUntil - this.now(), fire);
      else callback();
    };
    const isPoll = delayMs > 800 && delayMs < 1600;
    let cancel = clock.after(delayMs + (isPoll ? pollsLateMs : 0), fire);
    return () => cancel();
  }

  /** Serves a request, which fails if the process ends first. */
  serve<Result>(handle: (replica: Replica) => Promise<Result>) {
    return new Promise<Result>((resolve, reject) => {
      const reset = () => reject(new Injected('ECONNRESET'));
      if (!this.listening) return reset();
      this.#onEnd.add(reset);
      this.after(0, () => {
        void handle(this.replica)
          .then(resolve, reject)
          .finally(() => this.#onEnd.delete(reset));
      });
    });
  }

  /** Resolves once the process has ended. */
  exit() {
    return new Promise<void>((resolve) => this.#onEnd.add(resolve));
  }

  end() {
    this.ended = true;
    this.listening = false;
    this.watching = false;
    this.#cluster.database.disconnect(this);
    for (const callback of this.#onEnd) callback();
  }

  crash(where = '') {
    this.#trouble('crash', 0, where);
    this.end();
  }

  freeze(ms: number, where = '') {
    this.#frozenUntil = Math.max(this.#frozenUntil, this.now() + ms);
    this.#trouble('freeze', ms, `for ${ms} ms ${where}`);
  }

  cutOff(ms: number) {
    this.#cutOffUntil = Math.max(this.#cutOffUntil, this.now() + ms);
    this.#trouble('database outage', ms, `for ${ms} ms`);
  }

  /** As the server shuts down. */
  async stop() {
    if (!this.watching) return;
    this.#cluster.context.note('shutdown', this.name);
    this.listening = false;
    this.watching = false;
    await this.replica.stop().catch(unlessInjected);
    this.end();
  }

  travel() {
    const ms = this.#cluster.latencyMs() + this.#hesitationMs;
    this.#hesitationMs = 0;
    return this.#sleep(ms);
  }

  read(rows: { key?: number; lastSeen?: number }[]) {
    for (const { key, lastSeen } of rows) {
      if (key && lastSeen && this.#cluster.races.get(key)?.()) this.#hesitationMs = HESITATION_MS;
    }
  }

  async step<Result>(text: string, parameters: readonly unknown[], run: () => Result) {
    const { context, history, faults } = this.#cluster;
    const fault = faults.at(text);
    if (fault?.when === 'before') this.#suffer(fault.kind, `before ${text.slice(0, 70)}`);
    while (this.#isHalted) await this.#sleep(0);
    if (this.now() < this.#cutOffUntil) throw new Injected('SQLITE_IOERR');
    if (this.now() < this.#cluster.blindUntil && STORES_HEARTBEATS.test(text))
      throw new Injected('SQLITE_ERROR');
    if (context.options.sql) context.note('sql', `${this.name} ${text} ${JSON.stringify(parameters)}`);
    const result = run();
    history.databaseReached();
    if (fault?.when === 'after') this.#suffer(fault.kind, `after ${text.slice(0, 70)}`);
    while (this.#isHalted) await this.#sleep(0);
    return result;
  }

  get #isHalted() {
    return this.ended || this.now() < this.#frozenUntil;
  }

  /** A mail server is a receiver like any other, under the recipient's name. */
  async #mail({ mail }: MailRequest) {
    const url = `https://receiver.invalid/${/"address":"([\w-]+)@team/.exec(JSON.stringify(mail.to))?.[1]}`;
    const headers = { 'webhook-id': String(mail.messageId) };
    const { status } = await this.#post({ url, headers, body: JSON.stringify(mail) });
    const responseCode = status === 400 ? 550 : 451;
    if (status !== 200) throw Object.assign(new Error('refused'), { code: 'EMESSAGE', responseCode });
  }

  async #post(request: HttpRequest): Promise<HttpReply> {
    const { faults, receivers } = this.#cluster;
    const fault = faults.at('send');
    const suffer = (when: string) => {
      if (fault?.when === when && fault.kind !== 'error') this.#suffer(fault.kind, `${when} a send`);
    };
    suffer('before');
    await this.#sleep(1);
    const reply = await receivers.receive(request, this);
    if (this.ended) return never();
    suffer('after');
    await this.#sleep(1);
    if (reply instanceof Error) throw reply;
    return reply;
  }

  #suffer(kind: StepFault, where: string) {
    const { context, faults } = this.#cluster;
    if (this.ended) return;
    if (kind === 'crash') return this.crash(where);
    if (kind === 'freeze') return this.freeze(faults.durationMs(), where);
    this.#trouble('database error', 0, where);
    throw new Injected(context.random.pick(['SQLITE_IOERR', 'SQLITE_ERROR']));
  }

  #trouble(kind: string, ms: number, detail: string) {
    this.#cluster.context.note(kind, `${this.name} ${detail}`);
    this.troubledUntil = Math.max(this.troubledUntil, this.now() + ms);
    this.#cluster.history.replicaTroubled(ms);
  }

  #sleep(ms: number) {
    return new Promise<void>((resolve) => this.after(ms, resolve));
  }
}

export function unlessInjected(error: unknown) {
  if (!(error instanceof Injected)) throw error;
}
