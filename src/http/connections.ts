import { EventEmitter, once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';

/** A connection that is serving a request is known by its response. */
type State = 'silent' | 'idle' | 'handshake' | 'websocket' | ServerResponse;

function makeLast(response: ServerResponse): void {
  if (!response.headersSent) response.setHeader('connection', 'close');
}

/** What each accepted connection is doing, so that a stop can close it at a moment when nothing is lost. */
export class Connections {
  readonly #states = new Map<Duplex, State>();
  readonly #events = new EventEmitter<{ change: [] }>();
  #webSockets = 0;
  #draining = false;
  #closeIdle: ((socket: Duplex) => void) | undefined;

  add(socket: Duplex): void {
    if (socket.destroyed) return;
    // A connection whose upgrade was declined comes a second time.
    if (!this.#states.has(socket)) {
      socket.on('close', () => this.#remove(socket));
      // Node stops handling a socket's errors at an upgrade, and one that nobody handles ends the process.
      socket.on('error', () => socket.destroy());
    }
    this.#states.set(socket, 'silent');
  }

  noteRequest(socket: Duplex, response: ServerResponse): void {
    this.#states.set(socket, response);
    if (this.#draining) makeLast(response);
    response.on('finish', () => {
      if (this.#states.get(socket) !== response) return;
      this.#states.set(socket, 'idle');
      this.#closeIdle?.(socket);
    });
  }

  /** Gives the function to call once the handshake has been answered. */
  noteHandshake(socket: Duplex): () => void {
    this.#states.set(socket, 'handshake');
    return () => {
      if (this.#states.get(socket) !== 'handshake') return;
      this.#states.set(socket, 'websocket');
      this.#webSockets++;
      this.#events.emit('change');
    };
  }

  /** Makes each answer its connection's last, and resolves once only WebSockets are left. */
  drain(): Promise<void> {
    this.#draining = true;
    for (const state of this.#states.values()) if (typeof state === 'object') makeLast(state);
    return this.#until(() => this.#states.size === this.#webSockets);
  }

  closed(): Promise<void> {
    return this.#until(() => this.#states.size === 0);
  }

  /** Closes only the sending half, so that a ping that is already on its way is still stored. */
  endIdle(): void {
    this.#closeIdle = (socket) => socket.end();
    this.#each('idle', this.#closeIdle);
  }

  cutIdle(): void {
    this.#closeIdle = (socket) => socket.end(() => socket.destroy());
    this.#each('idle', this.#closeIdle);
  }

  cutSilent(): void {
    this.#each('silent', (socket) => socket.destroy());
  }

  cutAll(): void {
    for (const socket of this.#states.keys()) socket.destroy();
  }

  #each(wanted: State, visit: (socket: Duplex) => void): void {
    for (const [socket, state] of this.#states) if (state === wanted) visit(socket);
  }

  #remove(socket: Duplex): void {
    if (this.#states.get(socket) === 'websocket') this.#webSockets--;
    this.#states.delete(socket);
    this.#events.emit('change');
  }

  async #until(isDone: () => boolean): Promise<void> {
    while (!isDone()) await once(this.#events, 'change');
  }
}
