import { request } from 'undici';
import { AuditLog } from '../audit/log.js';
import type { Database } from '../db/database.js';
import { configOf, typeOf } from '../delivery/channel-store.js';
import { formatSample } from '../paging/wording/phrases.js';
import { findUncovered, findUnreadable } from '../reports/coverage.js';
import { codeOf, messageOf } from '../support/errors.js';
import { SECOND } from '../support/time.js';
import { MAX_ADVANCE_MS, readMoment } from '../time/steady-time.js';
import { DataFolder } from './data-folder.js';
import { adminTokenOf, type Environment, logLevelOf, serverSettings, storageSettings } from './settings.js';
import { openStorage, type Storage } from './storage.js';

export interface Finding {
  check: string;
  ok: boolean;
  detail: string;
}

async function attempt(check: string, work: () => Promise<string> | string): Promise<Finding> {
  try {
    return { check, ok: true, detail: await work() };
  } catch (error) {
    return { check, ok: false, detail: messageOf(error) };
  }
}

function checkSettings(env: Environment): string {
  const { defaults } = serverSettings(env);
  storageSettings(env);
  adminTokenOf(env);
  logLevelOf(env);
  return `they are valid; by them a silent agent pages after ${(defaults.timeoutMs + defaults.graceMs) / SECOND} s`;
}

async function checkWatch(db: Database): Promise<string> {
  const { now } = await readMoment(db);
  const alive = await db.query
    .selectFrom('stillhere_replicas')
    .select('address')
    .where('seenAt', '>=', now - MAX_ADVANCE_MS)
    .execute();
  if (alive.length === 0) throw new Error('no server is watching this database, so nothing would page');
  return `watching on ${alive.map(({ address }) => address).join(', ')}`;
}

async function checkPublicUrl(env: Environment): Promise<string> {
  const url = serverSettings(env).publicUrl ?? new DataFolder(storageSettings(env).dataDir).read('url')[0];
  if (!url) throw new Error('STILLHERE_PUBLIC_URL is not set, and no server has run from this data folder');
  const { statusCode, body } = await request(`${url}/readyz`, {
    signal: AbortSignal.timeout(10 * SECOND),
  }).catch((error: unknown) => {
    throw new Error(`${url} cannot be reached (${codeOf(error) ?? messageOf(error)})`);
  });
  if ((await body.text()) !== 'OK')
    throw new Error(`${url}/readyz answered HTTP ${statusCode}, and not with OK`);
  return `${url} is ready`;
}

async function checkChannels({ db, keyring }: Storage): Promise<Finding[]> {
  const channels = await db.query
    .selectFrom('stillhere_channels')
    .selectAll()
    .where('ruleId', 'is', null)
    .orderBy('project')
    .orderBy('name')
    .execute();
  if (channels.length === 0)
    return [
      { check: 'Channels', ok: false, detail: 'there are none; add one with `stillhere channels add`' },
    ];
  return Promise.all(
    channels.map((channel) =>
      attempt(`Channel ${channel.project}/${channel.name}`, () => {
        typeOf(channel).config.parse(configOf(keyring, channel));
        if (channel.lastError)
          throw new Error(`${channel.brokenAt ? 'broken' : 'its last send failed'}: ${channel.lastError}`);
        return `${channel.type} to ${channel.target}, with no failed send`;
      }),
    ),
  );
}

async function checkSchedules(db: Database): Promise<string> {
  const unreadable = await findUnreadable(db);
  if (unreadable.length > 0)
    throw new Error(
      `these are ignored, because this version of Node does not know their time zones: ${unreadable.join(', ')}`,
    );
  return 'every time zone is known';
}

async function checkCoverage(db: Database): Promise<Finding[]> {
  const uncovered = await findUncovered(db);
  if (uncovered.size === 0)
    return [{ check: 'Coverage', ok: true, detail: 'every outage would reach a working channel' }];
  return [...uncovered].map(([project, sample]) => ({
    check: `Coverage of ${project}`,
    ok: false,
    detail: `an outage would reach nobody for ${formatSample(sample)}`,
  }));
}

/** Sends no message, and stops at the first fault that makes later checks meaningless. */
export async function diagnose(env: Environment): Promise<Finding[]> {
  const settings = await attempt('Settings', () => checkSettings(env));
  if (!settings.ok) return [settings];
  let storage: Storage;
  try {
    storage = await openStorage(storageSettings(env));
  } catch (error) {
    return [settings, { check: 'Database', ok: false, detail: messageOf(error) }];
  }
  const { db, keyring } = storage;
  try {
    return [
      settings,
      { check: 'Database', ok: true, detail: `${db.engine.name} opens, in this version's format` },
      await attempt('Secret', () => new AuditLog(keyring).checkSecret(db).then(() => "it is the database's")),
      await attempt('Server', () => checkWatch(db)),
      await attempt('Public URL', () => checkPublicUrl(env)),
      ...(await checkChannels(storage)),
      await attempt('Schedules', () => checkSchedules(db)),
      ...(await checkCoverage(db)),
    ];
  } finally {
    await db.close();
  }
}
