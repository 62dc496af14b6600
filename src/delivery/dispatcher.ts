import type { AuditLog } from '../audit/log.js';
import { type Database, readNow } from '../db/database.js';
import { type Clock, yieldToIo } from '../support/async/clock.js';
import { newId } from '../support/ids.js';
import type { Keyring } from '../support/keyring.js';
import type { Log } from '../support/log.js';
import { toIso } from '../support/time.js';
import { readMoment } from '../time/steady-time.js';
import { recordSend } from './attempts.js';
import { announceFailing, noteTest } from './channel-health.js';
import { type ChannelRow, configOf, followMove, typeOf } from './channel-store.js';
import type { SendResult } from './channels/common/channel-type.js';
import { removeClosed } from './closing.js';
import { linkTo } from './messages/dashboard-url.js';
import type { Drafter } from './messages/draft.js';
import type { Message } from './messages/message.js';
import { outsideFor, resultOfFailure, type Transport } from './net/transport.js';
import type { ChannelRef, Sender } from './queue.js';
import { LEASE_SLACK_MS, pendingChannels, takeLease } from './queue.js';

export interface DispatcherOptions extends Sender {
  db: Database;
  audit: AuditLog;
  keyring: Keyring;
  transport: Transport;
  clock: Clock;
  log: Log;
  /** From `paging/threads`. It does the slow reads for a channel's next message, and gives what words it. */
  prepare: (channel: ChannelRef) => Promise<Drafter>;
}

/** Sends messages. Each channel has a sender of its own, so a slow one delays no other. */
export class Dispatcher {
  readonly #options: DispatcherOptions;
  readonly #senders = new Map<string, Promise<void>>();
  /** Sends whose result the database has not taken yet. Forgetting one would repeat it. */
  readonly #unrecorded = new Map<string, { channel: ChannelRef; record: () => Promise<void> }>();
  /** Channels that got more to send while their sender was running, which may have been too late for it. */
  readonly #woken = new Set<string>();

  #stopped = false;

  constructor(options: DispatcherOptions) {
    this.#options = options;
  }

  /** Starts a sender for each channel that is due, and resolves to the wait until another will be. */
  async dispatch(): Promise<number> {
    for (const { channel } of this.#unrecorded.values()) this.#start(channel);
    const { db, audit } = this.#options;
    const { steady } = await readMoment(db);
    await announceFailing(db, audit, steady);
    await removeClosed(db, steady);
    let nextMs = Infinity;
    for (const { waitMs, ...channel } of await pendingChannels(db, steady)) {
      if (waitMs <= 0) this.#start(channel);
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

  /** Sends a test message at once, outside the queue. If it gets through, a broken channel counts as fixed. */
  async test(channel: ChannelRow): Promise<SendResult> {
    const { db } = this.#options;
    const result = await this.#send(channel, {
      key: newId('msg'),
      event: 'channel.test',
      severity: 'info',
      timestamp: toIso(await readNow(db)),
      project: channel.project,
      title: 'Test from Stillhere',
      lines: [`The channel ${channel.name} works. This is only a test, and says nothing of any agent.`],
      url: linkTo(this.#options.publicUrl(), channel.project),
      thread: null,
      episodes: [],
      data: {},
    });
    await db.write((tx) => noteTest(tx, channel, result));
    return result;
  }

  #start(channel: ChannelRef): void {
    const channelId = channel.id;
    this.#woken.add(channelId);
    if (this.#stopped || this.#senders.has(channelId)) return;
    const sender = this.#drain(channel)
      .catch((err: unknown) =>
        this.#options.log.error({ err, channelId }, 'Delivery failed and will be tried again'),
      )
      .finally(() => this.#senders.delete(channelId));
    this.#senders.set(channelId, sender);
  }

  async #drain(channel: ChannelRef): Promise<void> {
    const { db, audit, clock, log, prepare } = this.#options;
    const channelId = channel.id;
    await this.#unrecorded.get(channelId)?.record();
    while (!this.#stopped) {
      this.#woken.delete(channelId);
      const drafter = await prepare(channel);
      const leasedAt = clock.now();
      const lease = await db.write((tx) => takeLease(tx, channelId, this.#options, drafter));
      if (!lease && !this.#woken.has(channelId)) return;
      if (!lease) continue;
      const startedAt = clock.now();
      // While this replica was frozen, another may have sent this message and the one that resolves it. Sending it
      // now would open an incident that nothing closes.
      const result: SendResult =
        startedAt - leasedAt > LEASE_SLACK_MS
          ? { outcome: 'unavailable', error: 'Not sent, because this replica was held up', isRefusal: true }
          : await this.#send(lease.channel, lease.message, lease.attempts + 1);
      const durationMs = clock.now() - startedAt;
      if (result.outcome !== 'delivered')
        log.warn({ channelId, error: result.error }, 'A send failed and will be tried again');
      const record = async (): Promise<void> => {
        await db.write((tx) => recordSend(tx, audit, lease, result, durationMs));
        this.#unrecorded.delete(channelId);
      };
      this.#unrecorded.set(channelId, { channel, record });
      await record();
      await yieldToIo();
    }
  }

  async #send(channel: ChannelRow, message: Message, attempt = 1): Promise<SendResult> {
    const { db, keyring, transport } = this.#options;
    try {
      const result = await typeOf(channel).send(
        message,
        configOf(keyring, channel),
        outsideFor(transport, channel.trusted === 1),
        attempt,
      );
      const moved = result.outcome === 'unavailable' && result.moved;
      if (moved) await db.write((tx) => followMove(tx, keyring, channel, moved));
      // A restart hook that says "gone" most likely means the one agent, so calls for the others go on.
      const isOfOneCall = channel.ruleId !== null && result.outcome === 'broken';
      return isOfOneCall ? { outcome: 'rejected', error: result.error } : result;
    } catch (error) {
      return resultOfFailure(error);
    }
  }
}
