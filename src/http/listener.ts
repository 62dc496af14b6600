import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { Server as NetServer } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Clock } from '../support/async/clock.js';
import { MINUTE, SECOND } from '../support/time.js';
import { Connections } from './connections.js';
import { type Address, type Bound, bind } from './port.js';
import { MAX_HEADER_BYTES, takeUnparsed } from './unparsed.js';

export interface Handlers {
  request(request: IncomingMessage, response: ServerResponse): void;
  /** Resolves once the handshake has been answered. */
  upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): Promise<void>;
}

export interface ListenerOptions {
  clock: Clock;
  /** How long a stop waits for another request on a connection that is kept alive. */
  lingerMs: number;
}

const FIRST_REQUEST_PATIENCE_MS = 2 * SECOND;

/** The server's port. It holds requests until there is something to serve them, and loses none as it closes. */
export class Listener {
  readonly http = createServer({
    requestTimeout: MINUTE,
    // Longer than the 60 s for which proxies keep a connection, so that they never reuse a closed one.
    keepAliveTimeout: 72 * SECOND,
    // Uptime Kuma's clients put a failure's whole message in the URL.
    maxHeaderSize: MAX_HEADER_BYTES,
    // A ping that is written by hand to a socket often has none, and nothing here goes by it.
    requireHostHeader: false,
    // Any other offer, such as the h2c that Java's client makes by default, is served as plain HTTP.
    shouldUpgradeCallback: ({ url = '', headers }) =>
      headers.upgrade?.toLowerCase() === 'websocket' && /^[^?]*\/ws(\?|$)/.test(url),
  });
  readonly #address: Address;
  readonly #options: ListenerOptions;
  readonly #connections = new Connections();
  readonly #held: ((handlers: Handlers) => void)[] = [];
  #handlers: Handlers | undefined;
  #bound: Promise<Bound> | undefined;

  constructor(address: Address, options: ListenerOptions) {
    this.#address = address;
    this.#options = options;
    this.http.on('connection', (socket) => this.#connections.add(socket));
    this.http.on('clientError', (error, socket) => takeUnparsed(this.http, error, socket));
    this.http.on('request', (request, response) => {
      this.#connections.noteRequest(request.socket, response);
      this.#whenServing((handlers) => handlers.request(request, response));
    });
    this.http.on('upgrade', (request, stream, head) => {
      const answered = this.#connections.noteHandshake(stream);
      this.#whenServing((handlers) => void handlers.upgrade(request, stream, head).then(answered));
    });
  }

  /** Starts accepting, unless it has already. */
  open(): Promise<Bound> {
    this.#bound ??= bind(this.http, this.#address);
    return this.#bound;
  }

  /** Passes on the requests that were held, in their order, and all later ones. */
  serve(handlers: Handlers): void {
    this.#handlers = handlers;
    for (const take of this.#held.splice(0)) take(handlers);
  }

  /** Stops accepting, and resolves once WebSockets are the only connections left. */
  async drain(): Promise<void> {
    const { clock, lingerMs } = this.#options;
    const connections = this.#connections;
    this.#stopAccepting();
    const drained = connections.drain();
    const after = (delayMs: number, step: () => void): (() => void) | void =>
      delayMs > 0 ? clock.after(delayMs, step) : step();
    const cancels = [
      after(lingerMs, () => connections.endIdle()),
      after(2 * lingerMs, () => connections.cutIdle()),
      after(FIRST_REQUEST_PATIENCE_MS, () => connections.cutSilent()),
    ];
    await drained;
    for (const cancel of cancels) cancel?.();
  }

  /** Resolves once every connection has closed. */
  closed(): Promise<void> {
    return this.#connections.closed();
  }

  /** Closes the port and every connection at once. */
  cut(): void {
    this.#connections.cutAll();
    this.http.close();
  }

  #stopAccepting(): void {
    // The HTTP server's own `close` would also cut idle connections, on which a request may be arriving.
    NetServer.prototype.close.call(this.http);
  }

  #whenServing(take: (handlers: Handlers) => void): void {
    if (this.#handlers) take(this.#handlers);
    else this.#held.push(take);
  }
}
