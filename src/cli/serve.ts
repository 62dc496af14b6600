import { once } from 'node:events';
import { pino } from 'pino';
import { issueLink } from '../access/one-time-links.js';
import type { AdminToken } from '../access/principal.js';
import { hasInstanceAdmin } from '../access/users.js';
import { SYSTEM_ACTOR } from '../audit/log.js';
import { type Server, startServer } from '../http/server.js';
import { systemClock } from '../support/async/clock.js';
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

  const { db, keyring } = await openStorage(storage, { mayBeEmpty: true });
  try {
    const server = await startServer({ db, keyring, adminTokens, settings, clock: systemClock, log });
    try {
      server.startLoops();
      folder?.replace('url', [server.url]);
      await onStarted(server, folder);
      await stopRequested;
      log.info('Shutting down');
    } finally {
      await server.close();
    }
  } finally {
    await db.close();
  }
}
