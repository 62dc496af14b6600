import { once } from 'node:events';
import { pino } from 'pino';
import type { AdminToken } from '../access/principal.js';
import { type Server, startServer } from '../server/server.js';
import { systemClock } from '../support/clock.js';
import { codeOf, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { DataFolder } from './data-folder.js';
import { print } from './output.js';
import { adminTokenOf, type Environment, logLevelOf, serverSettings, storageSettings } from './settings.js';
import { createStorage, openStorage, sqlitePathOf } from './storage.js';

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

async function printWelcome({ url, replica }: Server, folder: DataFolder | undefined): Promise<void> {
  const { db } = replica;
  print(`Stillhere is listening on ${url}`);
  // A hint is no reason to stop if the database has just gone away.
  if (
    await db.query
      .selectFrom('agents')
      .select('key')
      .limit(1)
      .executeTakeFirst()
      .catch(() => true)
  )
    return;
  print(`
Next, in another terminal (from a checkout, put "npx" first):
  stillhere agents add worker-1              prints the URL that the agent pings
  stillhere channels add ops --url <URL>     sends outages to that webhook
  stillhere agents list
`);
  if (folder) print(`The API's token is in ${folder.pathOf('admin-token')}.`);
  if (folder?.read('secret').length) {
    print(`Back up ${folder.pathOf('secret')}: the database cannot be opened without it.`);
  }
}

export async function serve(env: Environment): Promise<void> {
  const settings = serverSettings(env);
  const storage = storageSettings(env);
  const adminToken = adminTokenOf(env);
  const log = createLog(logLevelOf(env));
  const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);

  createStorage(storage);
  // A replica that is configured wholly from its environment may have no writable disk.
  const diskless = !sqlitePathOf(storage) && storage.secret && adminToken && !env.STILLHERE_DATA_DIR;
  const folder = diskless ? undefined : new DataFolder(storage.dataDir);
  folder?.ensure('admin-token');
  const adminTokens: AdminToken[] = [
    ...(folder?.read('admin-token') ?? []).map((token) => ({ actor: 'local-admin', token })),
    ...(adminToken ? [{ actor: 'admin-token', token: adminToken }] : []),
  ];

  const { db, keyring } = await openStorage(storage);
  try {
    const server = await startServer({ db, keyring, adminTokens, settings, clock: systemClock, log });
    try {
      server.startLoops();
      folder?.replace('url', [server.url]);
      await printWelcome(server, folder);
      await stopRequested;
      log.info('Shutting down');
    } finally {
      await server.close();
    }
  } finally {
    await db.close();
  }
}
