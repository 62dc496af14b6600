import { Refusal } from '../../../src/support/errors.js';
import type { AgentRecord } from '../checker/truth/agents.js';
import type { Cause } from '../checker/truth/subject.js';
import type { Cluster } from '../cluster/cluster.js';
import { type Process, unlessInjected } from '../cluster/process.js';

/** How long it waits for an answer before it tries the next replica as well. */
export const RETRY_MS = 300;

/** Beats three times per timeout and retries, as the SDK does, by ping or over a socket. */
export class Agent {
  readonly #cluster: Cluster;
  readonly #hash: string;

  #socket: { process: Process; key: number; connection: number } | undefined;
  #slot: number;
  #cancelNext = () => {};

  constructor(
    cluster: Cluster,
    readonly record: AgentRecord,
    tokenHash: string,
  ) {
    this.#cluster = cluster;
    this.#hash = tokenHash;
    this.record.usesSocket = cluster.context.random.chance(0.15);
    this.#slot = cluster.context.random.between(0, 2);
  }

  /** Starts it, or has it beat at once if it runs. */
  start() {
    if (this.record.removed || (this.record.saidGoodbye && this.record.retentionMs)) return;
    if (!this.record.running) this.#cluster.context.note('agent starts', this.record.name);
    this.record.started();
    this.#beatIn(0);
  }

  die(cause?: Cause) {
    this.#cluster.context.note('agent dies', this.record.name);
    this.record.died(cause);
    this.#cancelNext();
    this.#closeSocket();
  }

  /** Tries once to say goodbye, after it has stopped. An ephemeral agent then never returns. */
  async sayGoodbye() {
    const { processes, context } = this.#cluster;
    const { record } = this;
    const isEphemeral = record.retentionMs !== undefined;
    record.saidGoodbye = true;
    context.note('goodbye', record.name);
    const sentAt = context.clock.now();
    const receipt = await context.random
      .pick(processes)
      .serve(({ ingest }) => ingest.receive({ hash: this.#hash }, { isPost: true, signal: 'goodbye' }))
      .catch(unlessUnavailable);
    if (!receipt && isEphemeral) record.lostPing = { at: sentAt, nextOwed: Infinity };
    if (receipt && isEphemeral && !record.removed)
      context.fail('no false page', `${record.name} outlives its goodbye`);
  }

  #beatIn(ms: number) {
    const { context } = this.#cluster;
    this.#cancelNext();
    this.#cancelNext = context.clock.after(ms, () => context.spawn(() => this.#beat()));
  }

  async #beat() {
    const { processes, context } = this.#cluster;
    const { record } = this;
    if (record.removed) return;
    const slot = this.#slot++;
    const process = processes[slot % processes.length];
    this.#beatIn(RETRY_MS);
    if (!process.listening) return;
    const answered = record.beatSent();
    const beat = await process
      .serve(({ ingest }) => ingest.beat({ hash: this.#hash }))
      .catch(unlessUnavailable);
    answered(beat !== undefined);
    if (!beat || !record.running) return;
    if (context.options.sql) context.note('heartbeat', `${record.name} at ${process.name}`);
    this.#beatIn(record.timeoutMs / 3);
    if (!this.record.usesSocket) return;
    this.#slot = context.random.chance(0.1) ? slot + 1 : slot;
    if (this.#socket?.process !== process) await this.#openSocket(process, beat.key);
  }

  async #openSocket(process: Process, key: number) {
    const connection = await process
      .serve(({ ingest }) => ingest.selfReports.opened(key))
      .catch(unlessUnavailable);
    if (connection === undefined) return;
    this.#cluster.context.note('socket opens', `${this.record.name} at ${process.name}`);
    this.#closeSocket();
    this.#socket = { process, key, connection };
  }

  #closeSocket() {
    if (!this.#socket) return;
    const { process, key, connection } = this.#socket;
    this.#socket = undefined;
    this.#cluster.context.spawn(() =>
      process.serve(({ ingest }) => ingest.selfReports.closed(key, connection)).catch(unlessUnavailable),
    );
  }
}

export function unlessUnavailable(error: unknown): undefined {
  if (!(error instanceof Refusal && error.kind === 'unavailable')) unlessInjected(error);
}
