import type { Server as HttpServer, IncomingMessage } from 'node:http';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import type { Duplex } from 'node:stream';
import type { AdminToken } from '../access/principal.js';
import type { Database } from '../db/database.js';
import { HttpTransport } from '../delivery/net/transport.js';
import { Gateway } from '../ingest/gateway.js';
import { Replica } from '../runtime/replica.js';
import type { ServerSettings } from '../runtime/settings.js';
import { pingWatchdog, WATCHDOG_INTERVAL_MS } from '../runtime/watchdog.js';
import type { Clock } from '../support/async/clock.js';
import { Loop } from '../support/async/loop.js';
import { codeOf, Refusal } from '../support/errors.js';
import type { Keyring } from '../support/keyring.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import { passAcceptQueue } from './accept-queue.js';
import { buildApp } from './app.js';

export interface ServerOptions {
  db: Database;
  keyring: Keyring;
  adminTokens: AdminToken[];
  settings: ServerSettings;
  clock: Clock;
  log: Log;
}

export interface Server {
  /** Where this machine reaches it. */
  url: string;
  publicUrl: string;
  replica: Replica;
  gateway: Gateway;
  /** Without them it stores heartbeats, and sweeps and delivers only when told to. */
  startLoops(): void;
  /** Leaves the database open. */
  close(): Promise<void>;
}

const WILDCARD_HOSTS = new Set(['0.0.0.0', '::']);
/** A ping as hosted Healthchecks takes it, with no prefix. */
const BARE_UUID = /^\/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/;
/** Both fit within the 10 s that Docker allows. */
const SOCKET_PATIENCE_MS = 2 * SECOND;
const SEND_PATIENCE_MS = 6 * SECOND;

function urlOf(host: string, port: number): string {
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/**
 * Node hands over every request that offers any upgrade, such as the h2c that Java's client offers
 * by default. This gives one back to be served as plain HTTP.
 */
function declineUpgrade(http: HttpServer, request: IncomingMessage, stream: Duplex, head: Buffer): void {
  const headers = Object.entries(request.headersDistinct)
    .filter(([name]) => name !== 'upgrade')
    .flatMap(([name, values = []]) => values.map((value) => `${name}: ${value}\r\n`));
  const text = `${request.method} ${request.url} HTTP/${request.httpVersion}\r\n${headers.join('')}\r\n`;
  stream.unshift(Buffer.concat([Buffer.from(text, 'latin1'), head]));
  http.emit('connection', stream);
}

/** Resolves once it is listening and watching. */
export async function startServer({
  db,
  keyring,
  adminTokens,
  settings,
  clock,
  log,
}: ServerOptions): Promise<Server> {
  const { host, watchdogUrl } = settings;
  const transport = new HttpTransport(settings.proxies);
  const localHost = WILDCARD_HOSTS.has(host) ? '127.0.0.1' : host;
  const catchUp = (): Promise<void> => passAcceptQueue(localHost, port());
  const replica = new Replica({ db, keyring, transport, settings, clock, log, catchUp });
  const gateway = new Gateway(replica, log);
  const loops = [
    new Loop({ name: 'Reaping', intervalMs: SECOND, round: async () => gateway.tick(), clock, log }),
  ];
  if (watchdogUrl) {
    const round = (): Promise<void> => pingWatchdog(replica, watchdogUrl, transport, log);
    loops.push(new Loop({ name: 'The watchdog', intervalMs: WATCHDOG_INTERVAL_MS, round, clock, log }));
  }
  await replica.prepare();

  // A proxy may strip the sub-path or pass it on.
  const subPath = settings.publicUrl ? new URL(settings.publicUrl).pathname.replace(/\/$/, '') : '';
  const localUrl = ({ url = '/' }: IncomingMessage): string => {
    const local = subPath && url.startsWith(`${subPath}/`) ? url.slice(subPath.length) : url;
    return BARE_UUID.test(local) ? `/ping${local}` : local;
  };
  const port = (): number => {
    const address = app.server.address();
    return typeof address === 'object' && address ? address.port : settings.port;
  };
  const publicUrl = (): string =>
    settings.publicUrl ?? urlOf(WILDCARD_HOSTS.has(host) ? hostname() : host, port());
  const app = await buildApp({ ...settings, replica, adminTokens, log, localUrl, publicUrl });
  app.server.on('upgrade', (request, stream, head) => {
    const [path, ...search] = localUrl(request).split('?');
    if (path === '/ws') void gateway.upgrade(request, stream, head, search.join('?'));
    else declineUpgrade(app.server, request, stream, head);
  });

  async function close(): Promise<void> {
    replica.stopWatching();
    gateway.close();
    const cancelCut = clock.after(SOCKET_PATIENCE_MS, () => {
      gateway.terminate();
      app.server.closeAllConnections();
    });
    await app.close();
    cancelCut();
    const cancelAbort = clock.after(SEND_PATIENCE_MS, () => void transport.close());
    await Promise.all([
      replica.stop().catch((err: unknown) => log.warn({ err }, 'The shutdown could not be recorded')),
      ...loops.map((loop) => loop.stop()),
    ]);
    cancelAbort();
    await transport.close();
  }

  await app.listen({ host, port: settings.port, backlog: 4096 }).catch((error: unknown) => {
    const reason = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : codeOf(error);
    throw new Refusal(
      'conflict',
      `STILLHERE_HOST and STILLHERE_PORT: cannot listen on ${host}:${settings.port} (${reason})`,
    );
  });
  await replica.join(`${hostname()}:${port()}`, publicUrl()).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return {
    url: urlOf(localHost, port()),
    publicUrl: publicUrl(),
    replica,
    gateway,
    startLoops() {
      replica.startLoops();
      for (const loop of loops) loop.start();
    },
    close,
  };
}
