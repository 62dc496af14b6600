import type { IncomingMessage } from 'node:http';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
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
import { serveUpgrades } from './upgrades.js';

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
  db: Database;
  replica: Replica;
  gateway: Gateway;
  /** Until this is called, the server stores heartbeats but sweeps and delivers only when told to. */
  startLoops(): void;
  /** Leaves the database open. */
  close(): Promise<void>;
}

const WILDCARD_HOSTS = new Set(['0.0.0.0', '::']);
/** A ping as hosted Healthchecks takes it, with no prefix. */
const BARE_UUID = /^\/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/;
/** Together these fit within the 10 s that Docker allows for a stop. */
const SOCKET_PATIENCE_MS = 2 * SECOND;
const SEND_PATIENCE_MS = 6 * SECOND;

function urlOf(host: string, port: number): string {
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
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
  const transport = new HttpTransport(settings.proxies, settings.allowedAddresses);
  const localHost = WILDCARD_HOSTS.has(host) ? '127.0.0.1' : host;
  let boundPort = settings.port;
  const catchUp = (): Promise<void> => passAcceptQueue(localHost, boundPort);
  const publicUrl = (): string =>
    settings.publicUrl ?? urlOf(WILDCARD_HOSTS.has(host) ? hostname() : host, boundPort);
  const replica = new Replica({ db, keyring, transport, settings, clock, log, catchUp, publicUrl });
  const { audit, watchClock, ingest, dispatcher, health, metrics } = replica;
  const gateway = new Gateway({ ingest, health, log, defaults: settings.defaults });
  const loops = [
    new Loop({ name: 'Reaping', intervalMs: SECOND, round: async () => gateway.tick(), clock, log }),
  ];
  if (watchdogUrl) {
    const round = (): Promise<void> => pingWatchdog(health, watchdogUrl, transport, log);
    loops.push(new Loop({ name: 'The watchdog', intervalMs: WATCHDOG_INTERVAL_MS, round, clock, log }));
  }
  await replica.prepare();

  // A proxy may strip the sub-path or pass it on.
  const subPath = settings.publicUrl ? new URL(settings.publicUrl).pathname.replace(/\/$/, '') : '';
  const localUrl = ({ url = '/' }: IncomingMessage): string => {
    const local = subPath && url.startsWith(`${subPath}/`) ? url.slice(subPath.length) : url;
    return BARE_UUID.test(local) ? `/ping${local}` : local;
  };
  const services = { db, audit, keyring, clock, watchClock, ingest, dispatcher, health, metrics, publicUrl };
  const app = await buildApp({ ...settings, ...services, adminTokens, log, localUrl });
  serveUpgrades(app.server, gateway, { db, log, localUrl });

  async function close(): Promise<void> {
    replica.watch.stopListening();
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
  const address = app.server.address();
  if (typeof address === 'object' && address) boundPort = address.port;
  await replica.join(`${hostname()}:${boundPort}`).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return {
    url: urlOf(localHost, boundPort),
    publicUrl: publicUrl(),
    db,
    replica,
    gateway,
    startLoops() {
      replica.startLoops();
      for (const loop of loops) loop.start();
    },
    close,
  };
}
