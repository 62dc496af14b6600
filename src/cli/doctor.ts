import { request } from 'undici';
import { AuditLog } from '../audit/log.js';
import type { Database } from '../db/database.js';
import { configOf, typeOf } from '../delivery/channel-store.js';
import { AddressCheck } from '../delivery/net/address-check.js';
import { formatSample } from '../paging/wording/phrases.js';
import { findScheduleFaults, findUncovered } from '../reports/coverage.js';
import { systemClock } from '../support/async/clock.js';
import { codeOf, messageOf } from '../support/errors.js';
import { SECOND } from '../support/time.js';
import { MAX_ADVANCE_MS, readMoment } from '../time/steady-time.js';
import { DataFolder } from './data-folder.js';
import type { Environment } from './environment.js';
import { adminTokenOf, ignoredSettings, logLevelOf, serverSettings, storageSettings } from './settings.js';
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

/** Gives the findings, and the ids of the channels that the guard would refuse. */
async function checkChannels(
  { db, keyring }: Storage,
  env: Environment,
): Promise<{ findings: Finding[]; refused: string[] }> {
  const channels = await db.query
    .selectFrom('stillhere_channels as channel')
    .leftJoin('stillhere_rules as rule', 'rule.id', 'channel.ruleId')
    .selectAll('channel')
    .select('rule.name as ruleName')
    .orderBy('channel.project')
    .orderBy('channel.name')
    .execute();
  const addresses = new AddressCheck({ ...serverSettings(env), clock: systemClock });
  const findings: Finding[] = [];
  const refused: string[] = [];
  if (channels.every(({ ruleId }) => ruleId !== null))
    findings.push({
      check: 'Channels',
      ok: false,
      detail: 'there are none; add one with `stillhere channels add`',
    });
  for (const channel of channels) {
    const { project, name, ruleName } = channel;
    const check =
      ruleName === null ? `Channel ${project}/${name}` : `Webhook of the rule ${project}/${ruleName}`;
    const finding = await attempt(check, async () => {
      const type = typeOf(channel);
      const config = type.config.parse(configOf(keyring, channel));
      const fault = await addresses.faultOf(type, config, channel.trusted === 1);
      if (fault) {
        refused.push(channel.id);
        throw new Error(`it cannot send to ${channel.target}. ${fault.reason}`);
      }
      if (channel.lastError)
        throw new Error(`${channel.brokenAt ? 'broken' : 'its last send failed'}: ${channel.lastError}`);
      return `${channel.type} to ${channel.target}, with no failed send`;
    });
    findings.push(finding);
  }
  return { findings, refused };
}

async function checkSchedules(db: Database): Promise<string> {
  const faults = await findScheduleFaults(db);
  if (faults.length > 0) throw new Error(faults.join('; '));
  return 'every time zone is known';
}

async function checkCoverage(db: Database, refused: string[]): Promise<Finding[]> {
  const uncovered = await findUncovered(db, refused);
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
  const ignored = ignoredSettings(env).map((detail) => ({ check: 'Settings', ok: false, detail }));
  let storage: Storage;
  try {
    storage = await openStorage(storageSettings(env));
  } catch (error) {
    return [settings, ...ignored, { check: 'Database', ok: false, detail: messageOf(error) }];
  }
  const { db, keyring } = storage;
  try {
    const channels = await checkChannels(storage, env);
    return [
      settings,
      ...ignored,
      { check: 'Database', ok: true, detail: `${db.engine.name} opens, in this version's format` },
      await attempt('Secret', () => new AuditLog(keyring).checkSecret(db).then(() => "it is the database's")),
      await attempt('Server', () => checkWatch(db)),
      await attempt('Public URL', () => checkPublicUrl(env)),
      ...channels.findings,
      await attempt('Schedules', () => checkSchedules(db)),
      ...(await checkCoverage(db, channels.refused)),
    ];
  } finally {
    await db.close();
  }
}
