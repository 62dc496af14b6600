import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { SocketServices } from './agent-socket.js';
import { AgentSocket, CloseCode } from './agent-socket.js';
import type { Handshake } from './forms/enrolment.js';
import type { Credential } from './identities.js';

const MAX_FRAME_BYTES = 4096;

export interface GatewayOptions extends SocketServices {
  health: { readonly isReady: boolean };
  log: Log;
}

/** Agents' WebSockets. */
export class Gateway {
  readonly #options: GatewayOptions;
  readonly #server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_FRAME_BYTES,
  });
  readonly #sockets = new Set<AgentSocket>();

  constructor(options: GatewayOptions) {
    this.#options = options;
  }

  /** Connecting is a heartbeat, and it is stored before the handshake is answered. */
  async connect(
    { credential, ignored }: Handshake,
    request: IncomingMessage,
    stream: Duplex,
    head: Buffer,
  ): Promise<void> {
    const { ingest, health } = this.#options;
    const beat = await ingest.beat(credential, ignored);
    if (!beat)
      throw new Refusal('unauthenticated', 'The token is unknown or revoked, or its agent was removed.');
    if (!health.isReady) throw new Refusal('unavailable', 'This replica is not ready. Try again.');
    const connection = await ingest.selfReports.opened(beat.key);
    // An open socket must not bring back an agent that was removed. An ephemeral one, though, may
    // have been removed by the goodbye of the process that it replaced.
    const known: Credential = { ...credential, create: 'if ephemeral' };
    this.#server.handleUpgrade(request, stream, head, (webSocket) => {
      const socket = new AgentSocket(webSocket, this.#options, known, beat);
      this.#sockets.add(socket);
      webSocket.on('close', () => void this.#onClose(socket, beat.key, connection));
    });
  }

  /** Reaps dead sockets, and moves all agents away from a replica that cannot store their heartbeats. */
  tick(): void {
    const { isReady } = this.#options.health;
    for (const socket of this.#sockets) {
      socket.tick();
      if (!isReady) socket.sendAway(CloseCode.tryAgain, 'this replica cannot store heartbeats');
    }
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets)
      socket.sendAway(CloseCode.shuttingDown, 'the server is shutting down');
  }

  /** Cuts the sockets that have not answered the close. */
  terminate(): void {
    for (const socket of this.#sockets) socket.terminate();
  }

  async #onClose(socket: AgentSocket, key: number, connection: number): Promise<void> {
    this.#sockets.delete(socket);
    try {
      if (await socket.leftByItself()) await this.#options.ingest.selfReports.closed(key, connection);
    } catch (err) {
      this.#options.log.warn(
        { err },
        'A closed connection could not be recorded; its agent will time out instead',
      );
    }
  }
}
