import type { IncomingMessage } from 'node:http';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import type { AdminToken } from '../access/principal.js';
import type { Database } from '../db/database.js';
import { fullNameOf } from '../delivery/net/smtp.js';
import { HttpTransport } from '../delivery/net/transport.js';
import { Gateway } from '../ingest/gateway.js';
import { Replica } from '../runtime/replica.js';
import type { ServerSettings } from '../runtime/settings.js';
import { pingWatchdog, WATCHDOG_INTERVAL_MS } from '../runtime/watchdog.js';
import type { Clock } from '../support/async/clock.js';
import { Loop } from '../support/async/loop.js';
import type { Keyring } from '../support/keyring.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import { passAcceptQueue } from './accept-queue.js';
import { buildApp } from './app.js';
import { Listener } from './listener.js';
import { takePing } from './pings.js';
import type { Bound } from './port.js';
import { upgradeHandler } from './upgrades.js';

export interface ServerOptions {
  db: Database;
  keyring: Keyring;
  adminTokens: AdminToken[];
  settings: ServerSettings;
  clock: Clock;
  log: Log;
  /** Without one, it listens where the settings say. */
  listener?: Listener;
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

/** A whole stop fits within the 10 s that Docker allows for it. */
const STOP_PATIENCE_MS = 8 * SECOND;
const SEND_PATIENCE_MS = 6 * SECOND;
const WEBSOCKET_PATIENCE_MS = 2 * SECOND;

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
  listener = new Listener({ host: settings.host, port: settings.port }, { clock, lingerMs: 0 }),
}: ServerOptions): Promise<Server> {
  const { watchdogUrl } = settings;
  const ownName = settings.ehloName ?? fullNameOf(settings.publicUrl);
  const transport = new HttpTransport(settings.proxies, settings.allowedAddresses, ownName);
  const stopping = new AbortController();
  let bound: Bound;
  // A passed socket stays open after a stop, so a request that is left in its queue would never end.
  const catchUp = (): Promise<void> => passAcceptQueue(bound.localHost, bound.port, stopping.signal);
  const publicUrl = (): string => settings.publicUrl ?? urlOf(bound.publicHost, bound.port);
  const replica = new Replica({ db, keyring, transport, settings, clock, log, catchUp, publicUrl });
  const { audit, watchClock, ingest, dispatcher, health, metrics } = replica;
  const readiness = {
    // A replica that is stopping reads unready, but still stores what it has accepted.
    get isReady(): boolean {
      return stopping.signal.aborted || health.isReady;
    },
  };
  const gateway = new Gateway({ ingest, health: readiness, log, defaults: settings.defaults });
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
    // A client that takes this server for a proxy sends the whole URL.
    const path = url.startsWith('/') ? url : url.replace(/^https?:\/\/[^/]*/i, '');
    return subPath && path.startsWith(`${subPath}/`) ? path.slice(subPath.length) : path;
  };
  const services = { db, audit, keyring, clock, watchClock, ingest, dispatcher, health, metrics, publicUrl };
  const { http } = listener;
  const app = await buildApp({ ...settings, ...services, http, adminTokens, log, localUrl });
  const pingServices = { db, ingest, log, defaults: settings.defaults };

  async function withPatience(patienceMs: number, work: Promise<void>, cut: () => void): Promise<void> {
    const cancel = clock.after(patienceMs, cut);
    await work.finally(cancel);
  }

  async function closeInOrder(): Promise<void> {
    // Sends finish first, so that heartbeats are served for as long as that takes.
    await withPatience(SEND_PATIENCE_MS, dispatcher.stop(), () => void transport.close());
    replica.watch.stopListening();
    stopping.abort();
    await listener.drain();
    gateway.close();
    await withPatience(WEBSOCKET_PATIENCE_MS, listener.closed(), () => gateway.terminate());
  }

  async function close(): Promise<void> {
    await withPatience(STOP_PATIENCE_MS, closeInOrder(), cutConnections);
    listener.cut();
    await app.close();
    // Only a test message or a watchdog's ping can still be in flight, and neither is worth waiting for.
    await Promise.all([
      replica.stop().catch((err: unknown) => log.warn({ err }, 'The shutdown could not be recorded')),
      ...loops.map((loop) => loop.stop()),
      transport.close(),
    ]);
  }

  function cutConnections(): void {
    replica.watch.stopListening();
    // Sent away first, so that the cut is not taken for the agents' own doing.
    gateway.close();
    listener.cut();
  }

  try {
    bound = await listener.open();
    await replica.join(`${hostname()}:${bound.port}`);
  } catch (error) {
    cutConnections();
    await close();
    throw error;
  }
  listener.serve({
    request(request, response) {
      if (!takePing(pingServices, localUrl(request), request, response)) app.routing(request, response);
    },
    upgrade: upgradeHandler(gateway, { db, log, localUrl }),
  });
  return {
    url: urlOf(bound.localHost, bound.port),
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
