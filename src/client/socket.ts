import { WebSocket } from 'ws';
import type { Status } from './options.js';
import {
  fieldOf,
  handshakeWithin,
  intervalMsOf,
  MAX_ANSWER_BYTES,
  sendUnreferenced,
  type Target,
  urlOf,
} from './wire.js';

export const CLOSE_REVOKED = 4401;

/** `ws` keeps the process alive while a peer finishes closing, by default for 30 s. */
const CLOSING = { closeTimeout: 100 };

/** One WebSocket, with at most one unanswered heartbeat. Opening it is a heartbeat. */
export class Socket {
  readonly #socket: WebSocket;
  #waiting: { resolve(intervalMs: number): void; reject(error: Error): void } | undefined;
  #welcomed = false;
  #status: Status | undefined;

  constructor(target: Target, onClose: (code: number) => void) {
    const url = urlOf(target, 'ws');
    this.#socket = new WebSocket(url, {
      ...CLOSING,
      ...handshakeWithin(target.answerTimeoutMs),
      headers: { authorization: `Bearer ${target.secret}` },
      perMessageDeflate: false,
      maxPayload: MAX_ANSWER_BYTES,
      finishRequest: (request) => sendUnreferenced(request),
    });
    this.#socket.on('message', (data) => {
      const intervalMs = Buffer.isBuffer(data) && intervalMsOf(fieldOf(data.toString(), 'intervalSeconds'));
      if (intervalMs) this.#waiting?.resolve(intervalMs);
    });
    this.#socket.on('error', (error) => this.#waiting?.reject(error));
    this.#socket.on('close', (code) => {
      this.#waiting?.reject(new Error(`the WebSocket closed with code ${code}`));
      onClose(code);
    });
  }

  /** Resolves to the interval, in milliseconds, once the heartbeat and the status are stored. */
  async beat(status: Status | undefined): Promise<number> {
    if (!this.#welcomed) {
      const intervalMs = await this.#answer();
      this.#welcomed = true;
      if (!status) return intervalMs;
    }
    const frame = status === this.#status ? { type: 'heartbeat' } : { type: 'status', status };
    this.#status = status;
    this.#socket.send(JSON.stringify(frame));
    return this.#answer();
  }

  /** Closes without the closing handshake, which a dead peer would never finish. */
  drop(): void {
    this.#socket.terminate();
  }

  #answer(): Promise<number> {
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
    });
  }
}
