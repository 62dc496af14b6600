import type { IncomingMessage } from 'node:http';
import { parse } from 'node:querystring';
import type { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import { bearerTokenOf } from '../http/authentication.js';
import { headersFor, type Problem, problemFor } from '../http/problems.js';
import type { Replica } from '../runtime/replica.js';
import { Refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { AgentSocket, CloseCode } from './agent-socket.js';
import type { Credential } from './identities.js';
import { credentialOf, EnrolmentQuery } from './protocol.js';

const MAX_FRAME_BYTES = 4096;

function refuseUpgrade(stream: Duplex, problem: Problem): void {
  const body = JSON.stringify(problem);
  const headers = { ...headersFor(problem), 'content-length': Buffer.byteLength(body), connection: 'close' };
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  stream.end(`HTTP/1.1 ${problem.status} ${problem.title}\r\n${lines.join('')}\r\n${body}`, () =>
    stream.destroy(),
  );
}

/** Agents' WebSockets. */
export class Gateway {
  readonly #replica: Replica;
  readonly #log: Log;
  readonly #server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_FRAME_BYTES,
  });
  readonly #sockets = new Set<AgentSocket>();

  constructor(replica: Replica, log: Log) {
    this.#replica = replica;
    this.#log = log;
  }

  /** Connecting is a heartbeat, and it is stored before the handshake is answered. */
  async upgrade(request: IncomingMessage, stream: Duplex, head: Buffer, search: string): Promise<void> {
    const replica = this.#replica;
    stream.on('error', () => stream.destroy());
    try {
      const credential = credentialOf(bearerTokenOf(request) ?? '', EnrolmentQuery.parse(parse(search)));
      const beat = await replica.ingest.beat(credential);
      if (!beat)
        throw new Refusal('unauthenticated', 'The token is unknown or revoked, or its agent was removed.');
      if (!replica.isReady) throw new Refusal('unavailable', 'This replica is not ready. Try again.');
      const connection = await replica.selfReports.opened(beat.key);
      // An open socket must not bring back an agent that was removed. An ephemeral one, though, may
      // have been removed by the goodbye of the process that it replaced.
      const known: Credential = { ...credential, create: 'if ephemeral' };
      this.#server.handleUpgrade(request, stream, head, (webSocket) => {
        const socket = new AgentSocket(webSocket, replica, known, beat);
        this.#sockets.add(socket);
        webSocket.on('close', () => void this.#onClose(socket, beat.key, connection));
      });
    } catch (error) {
      const problem = problemFor(error, replica.db.engine);
      if (problem.status === 500) this.#log.error({ err: error }, 'A WebSocket handshake failed');
      refuseUpgrade(stream, problem);
    }
  }

  /** Reaps dead sockets, and moves all agents away from a replica that cannot store their heartbeats. */
  tick(): void {
    const { isReady } = this.#replica;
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
      if (await socket.leftByItself()) await this.#replica.selfReports.closed(key, connection);
    } catch (err) {
      this.#log.warn({ err }, 'A closed connection could not be recorded; its agent will time out instead');
    }
  }
}
