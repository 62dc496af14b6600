import type { RawData, WebSocket } from 'ws';
import { z } from 'zod';
import type { StoredStatus } from '../agents/fields.js';
import { Status } from '../agents/fields.js';
import { describeIssues } from '../support/fields.js';
import type { Thresholds } from '../time/watched-time.js';
import type { Credential } from './identities.js';
import type { Ingest, Receipt } from './ingest.js';
import { intervalSecondsOf } from './interval.js';

export const CloseCode = {
  shuttingDown: 1001,
  notText: 1003,
  notJson: 1007,
  badFrame: 1008,
  tryAgain: 1013,
  refused: 4401,
} as const;

const Frame = z.discriminatedUnion('type', [
  z.object({ type: z.literal('heartbeat') }),
  z.object({ type: z.literal('status'), status: Status }),
]);

export interface SocketServices {
  ingest: Ingest;
  defaults: Thresholds;
}

const MAX_UNANSWERED_FRAMES = 10_000;
const MAX_UNSENT_BYTES = 1_048_576;
const PING_AFTER_TICKS = 15;
const REAP_AFTER_TICKS = 30;

/** One agent's connection. Frames that arrive during a write share the next one. */
export class AgentSocket {
  readonly #socket: WebSocket;
  readonly #services: SocketServices;
  readonly #credential: Credential;
  #intervalSeconds: number;
  #unanswered = 0;
  /** The last status that the agent sent, and whether it is still to be stored. */
  #status: StoredStatus | undefined;
  #statusIsNew = false;
  #writing: Promise<void> | undefined;
  #idleTicks = 0;
  #sentAway = false;

  constructor(socket: WebSocket, services: SocketServices, credential: Credential, first: Receipt) {
    this.#socket = socket;
    this.#services = services;
    this.#credential = credential;
    this.#intervalSeconds = intervalSecondsOf(first, services.defaults);
    socket.on('message', (data, isBinary) => this.#receive(data, isBinary));
    socket.on('pong', () => {
      this.#idleTicks = 0;
    });
    // `ws` closes the socket itself, with the code that fits.
    socket.on('error', () => {});
    this.#answer('welcome');
  }

  /** Whether the agent, and not the server, ended the connection. Resolves after its last write. */
  async leftByItself(): Promise<boolean> {
    await this.#writing;
    return !this.#sentAway;
  }

  /** Closes the socket for a reason of the server's own, which says nothing about the agent. */
  sendAway(code: number, reason: string): void {
    this.#sentAway = true;
    this.#socket.close(code, reason);
  }

  terminate(): void {
    this.#socket.terminate();
  }

  /** Called each second. Counting calls, not time, keeps a frozen server from reaping live sockets. */
  tick(): void {
    this.#idleTicks++;
    if (this.#idleTicks === PING_AFTER_TICKS) this.#socket.ping();
    if (this.#idleTicks >= REAP_AFTER_TICKS) this.terminate();
  }

  #receive(data: RawData, isBinary: boolean): void {
    this.#idleTicks = 0;
    if (isBinary || !Buffer.isBuffer(data))
      return this.#socket.close(CloseCode.notText, 'frame: must be text');
    let json: unknown;
    try {
      json = JSON.parse(data.toString());
    } catch {
      return this.#socket.close(CloseCode.notJson, 'frame: is not valid JSON');
    }
    const frame = Frame.safeParse(json);
    // A close frame has room for 123 bytes, and these messages are ASCII.
    if (!frame.success)
      return this.#socket.close(CloseCode.badFrame, describeIssues(frame.error, 'frame').slice(0, 123));
    if (this.#unanswered >= MAX_UNANSWERED_FRAMES) {
      return this.#socket.close(
        CloseCode.badFrame,
        `more than ${MAX_UNANSWERED_FRAMES} frames await an answer`,
      );
    }
    if (frame.data.type === 'status') {
      this.#status = frame.data.status;
      this.#statusIsNew = true;
    }
    this.#unanswered++;
    this.#writing ??= this.#write();
  }

  async #write(): Promise<void> {
    const { ingest, defaults } = this.#services;
    try {
      while (this.#unanswered > 0) {
        const frames = this.#unanswered;
        const status = this.#statusIsNew ? this.#status : undefined;
        this.#statusIsNew = false;
        const beat = await ingest.receive(this.#credential, { isPost: true, status });
        if (!beat) return this.sendAway(CloseCode.refused, 'the token was revoked or the agent removed');
        // An ephemeral agent that was enrolled again cannot know that its status was lost.
        if (beat.created && this.#status) await ingest.selfReports.status(beat.key, this.#status);
        this.#intervalSeconds = intervalSecondsOf(beat, defaults);
        this.#unanswered -= frames;
        for (let frame = 0; frame < frames; frame++) this.#answer('ack');
      }
    } catch {
      this.sendAway(CloseCode.tryAgain, 'the heartbeat could not be stored');
    } finally {
      this.#writing = undefined;
    }
  }

  #answer(type: 'welcome' | 'ack'): void {
    // An agent need not read its answers, so they are dropped rather than kept without end.
    if (this.#socket.bufferedAmount > MAX_UNSENT_BYTES) return;
    this.#socket.send(JSON.stringify({ type, intervalSeconds: this.#intervalSeconds }));
  }
}
