import { type Database, readNow } from '../db/database.js';
import { type Clock, yieldToIo } from '../support/clock.js';
import { codeOf, messageOf, Refusal } from '../support/errors.js';
import { newId } from '../support/ids.js';
import type { Keyring } from '../support/keyring.js';
import type { Log } from '../support/log.js';
import { toIso } from '../support/time.js';
import { type ChannelRow, configOf, typeOf } from './channel-store.js';
import type { SendResult } from './channels/channel-type.js';
import type { Message } from './message.js';
import { pendingChannels, settleLease, takeLease } from './queue.js';
import type { Transport } from './transport.js';

export interface DispatcherOptions {
  db: Database;
  keyring: Keyring;
  transport: Transport;
  clock: Clock;
  log: Log;
  replicaId: string;
  onSent(channel: ChannelRow, result: SendResult): void;
}

/** A library's own error text may quote the URL, which is often the secret. */
function describeFailure(error: unknown): string {
  if (error instanceof Refusal) return messageOf(error);
  if (error instanceof Error && error.name === 'TimeoutError') return 'No answer in time';
  return `Could not send: ${codeOf(error) ?? (error instanceof Error ? error.name : 'unknown error')}`;
}

/** Sends messages. Each channel has a sender of its own, so a slow one delays no other. */
export class Dispatcher {
  readonly #options: DispatcherOptions;
  readonly #senders = new Map<string, Promise<void>>();
  /** Sends whose result the database has not taken yet. Forgetting one would repeat it. */
  readonly #unrecorded = new Map<string, () => Promise<void>>();
  #stopped = false;

  constructor(options: DispatcherOptions) {
    this.#options = options;
  }

  /** Starts a sender for each channel that is due, and resolves to the wait until another will be. */
  async dispatch(): Promise<number> {
    for (const id of this.#unrecorded.keys()) this.#start(id);
    let nextMs = Infinity;
    for (const { id, waitMs } of await pendingChannels(this.#options.db)) {
      if (waitMs <= 0) this.#start(id);
      else nextMs = Math.min(nextMs, waitMs);
    }
    return nextMs;
  }

  /** Resolves once the senders now running have nothing more that is due. */
  async idle(): Promise<void> {
    await Promise.all(this.#senders.values());
  }

  /** Lets the sends in flight finish, and starts no more. */
  stop(): Promise<void> {
    this.#stopped = true;
    return this.idle();
  }

  /** Sends a test message at once, outside the queue. */
  async test(channel: ChannelRow): Promise<SendResult> {
    return this.#send(channel, {
      key: newId('msg'),
      event: 'channel.test',
      timestamp: toIso(await readNow(this.#options.db)),
      project: channel.project,
      episodes: [],
      notice: {
        title: 'Test from Stillhere',
        text: `The channel ${channel.name} works. Nothing is down.`,
        data: {},
      },
    });
  }

  #start(channelId: string): void {
    if (this.#stopped || this.#senders.has(channelId)) return;
    const sender = this.#drain(channelId)
      .catch((err: unknown) =>
        this.#options.log.error({ err, channelId }, 'Delivery failed and will be tried again'),
      )
      .finally(() => this.#senders.delete(channelId));
    this.#senders.set(channelId, sender);
  }

  async #drain(channelId: string): Promise<void> {
    const { db, clock, log, replicaId } = this.#options;
    await this.#unrecorded.get(channelId)?.();
    while (!this.#stopped) {
      const lease = await db.write((tx) => takeLease(tx, channelId, replicaId));
      if (!lease) return;
      const startedAt = clock.now();
      const result = await this.#send(lease.channel, lease.message);
      const durationMs = clock.now() - startedAt;
      if (result.outcome !== 'delivered')
        log.warn({ channelId, error: result.error }, 'A send failed and will be tried again');
      const record = async (): Promise<void> => {
        await db.write((tx) => settleLease(tx, lease, result, durationMs));
        this.#unrecorded.delete(channelId);
        this.#options.onSent(lease.channel, result);
      };
      this.#unrecorded.set(channelId, record);
      await record();
      await yieldToIo();
    }
  }

  async #send(channel: ChannelRow, message: Message): Promise<SendResult> {
    const { keyring, transport } = this.#options;
    try {
      return await typeOf(channel).send(message, configOf(keyring, channel), transport);
    } catch (error) {
      return { outcome: 'unavailable', error: describeFailure(error) };
    }
  }
}
