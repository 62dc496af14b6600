import { pino } from 'pino';
import { issueLink } from '../access/one-time-links.js';
import type { AdminToken } from '../access/principal.js';
import { hasInstanceAdmin } from '../access/users.js';
import { SYSTEM_ACTOR } from '../audit/log.js';
import { Listener } from '../http/listener.js';
import type { Server } from '../http/server.js';
import { systemClock } from '../support/async/clock.js';
import { codeOf, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { HOUR } from '../support/time.js';
import { DataFolder } from './data-folder.js';
import { type Environment, settingText } from './environment.js';
import { print } from './output.js';
import { adminTokenOf, ignoredSettings, logLevelOf, serverSettings, storageSettings } from './settings.js';
import { passedSocket } from './socket-activation.js';
import { createStorage, sqlitePathOf, withStorage } from './storage.js';

/** Long enough for a busy proxy to use each of its connections once more. */
const LINGER_MS = 500;

function createLog(level: string): Log {
  // A database error carries the row it failed on, so only these fields are written.
  const err = (error: unknown): object => ({
    message: messageOf(error),
    code: codeOf(error),
    stack: error instanceof Error ? error.stack : undefined,
  });
  // The log may be on the disk that is full. Its lines are then lost, and nothing else is.
  process.stderr.on('error', () => {});
  return pino({ level, serializers: { err }, timestamp: pino.stdTimeFunctions.isoTime }, process.stderr);
}

/** What a first start should say. It is a hint, so a database that has just gone away is no reason to stop. */
async function nextSteps({ publicUrl, db }: Server, folder: DataFolder | undefined): Promise<string[]> {
  const steps: string[] = [];
  if (!(await hasInstanceAdmin(db))) {
    const { url } = await db.write((tx) =>
      issueLink(tx, publicUrl, { kind: 'setup', createdBy: SYSTEM_ACTOR }),
    );
    steps.push(`Open this link within a day to create the dashboard's first admin:\n  ${url}`);
  }
  if (await db.query.selectFrom('agents').select('key').limit(1).executeTakeFirst()) return steps;
  steps.push(`From another terminal (in a checkout, put "npx" first):
  stillhere agents add worker-1              prints the URL that the agent pings
  stillhere channels add ops --url <URL>     sends outages to that webhook
  stillhere agents list`);
  if (folder) steps.push(`The API's token is in ${folder.pathOf('admin-token')}.`);
  if (folder?.read('secret').length)
    steps.push(`Back up ${folder.pathOf('secret')}: the database cannot be opened without it.`);
  return steps;
}

export function serve(env: Environment): Promise<void> {
  return serveUntilStopped(env, async (server, folder) => {
    const steps = await nextSteps(server, folder).catch(() => []);
    print([`Stillhere is listening on ${server.url}`, ...steps].join('\n\n'));
  });
}

export async function serveUntilStopped(
  env: Environment,
  onStarted: (server: Server, folder: DataFolder | undefined) => Promise<void>,
): Promise<void> {
  const settings = serverSettings(env);
  const storage = storageSettings(env);
  const adminToken = adminTokenOf(env);
  const log = createLog(logLevelOf(env));
  const stopRequested = new Promise((resolve) => process.once('SIGTERM', resolve).once('SIGINT', resolve));

  // A setting that has no effect is reported whatever the log's level.
  const settingsLog = createLog('warn');
  for (const message of ignoredSettings(env)) settingsLog.warn({}, message);
  const passed = passedSocket(env);
  if (passed && (settingText(env, 'STILLHERE_HOST') || settingText(env, 'STILLHERE_PORT')))
    settingsLog.warn({}, 'STILLHERE_HOST and STILLHERE_PORT are not used, since systemd passed a socket');
  const clock = systemClock;
  const listener = new Listener(passed ?? { host: settings.host, port: settings.port }, {
    clock,
    lingerMs: LINGER_MS,
  });

  createStorage(storage);
  // A replica that is configured wholly from its environment may have no writable disk.
  const diskless =
    !sqlitePathOf(storage) && storage.secret && adminToken && !settingText(env, 'STILLHERE_DATA_DIR');
  const folder = diskless ? undefined : new DataFolder(storage.dataDir);
  folder?.ensure('admin-token');
  const adminTokens: AdminToken[] = [
    ...(folder?.read('admin-token') ?? []).map((token) => ({ actor: 'local-admin', token })),
    ...(adminToken ? [{ actor: 'admin-token', token: adminToken }] : []),
  ];

  // A passed socket's queue holds requests by itself, and keeps them for the next start if this one fails.
  if (!passed) await listener.open();
  try {
    // Loading the routes takes much of a start, so the port is opened before that.
    const { startServer } = await import('../http/server.js');
    await withStorage(
      storage,
      async ({ db, keyring }) => {
        const server = await startServer({ db, keyring, adminTokens, settings, clock, log, listener });
        try {
          server.startLoops();
          folder?.replace('url', [server.url]);
          await onStarted(server, folder);
          await stopRequested;
          log.info('Shutting down');
        } finally {
          // The clock's timers keep no process alive, and the last signals may be waiting for one.
          const keepAlive = setInterval(() => {}, HOUR);
          await server.close().finally(() => clearInterval(keepAlive));
        }
      },
      { mayBeEmpty: true },
    );
  } finally {
    listener.cut();
  }
}
