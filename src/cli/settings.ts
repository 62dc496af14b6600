import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { GraceSeconds, TimeoutSeconds } from '../agents/fields.js';
import { ignoredParameters, urlFault } from '../db/engines/postgres-url.js';
import { objectionTo } from '../delivery/net/address-rule.js';
import type { ServerSettings } from '../runtime/settings.js';
import { Refusal } from '../support/errors.js';
import { HttpUrl } from '../support/fields.js';
import { DAY, toMs } from '../support/time.js';
import { type Environment, type SettingName, settingText, unknownSettings } from './environment.js';

/** Reads the first of the names that is set. The error names it, but never repeats a value that may be secret. */
export function setting<Value>(
  env: Environment,
  names: SettingName | SettingName[],
  schema: z.ZodType<Value>,
): Value {
  const candidates = [names].flat();
  const { name = candidates[0], text } =
    candidates
      .values()
      .map((each) => ({ name: each, text: settingText(env, each) }))
      .find((each) => each.text) ?? {};
  const parsed = schema.safeParse(text);
  if (parsed.success) return parsed.data;
  const quotes = /^["']/.test(text ?? '')
    ? ". Its value has quotes, which Docker's --env-file does not remove"
    : '';
  throw new Refusal('invalid', `${name}: ${parsed.error.issues[0]?.message}${quotes}`);
}

function numeric(range: z.ZodNumber): z.ZodType<number, string> {
  return z
    .string()
    .regex(/^-?(\d+\.?\d*|\.\d+)$/, 'must be a number with no unit, such as 30 or 0.5')
    .transform(Number)
    .pipe(range);
}

function between(min: number, max: number): z.ZodNumber {
  const error = `must be between ${min} and ${max}`;
  return z.number().min(min, error).max(max, error);
}

const Secret = z.string().min(16, 'must be at least 16 characters; `openssl rand -hex 32` makes a good one');

const Token = Secret.regex(/^[!-~]+$/, 'must be ASCII with no spaces');

const AddressRange = z.union(
  [z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()],
  'must be addresses or ranges, such as 127.0.0.1,10.0.0.0/8',
);

/** Its last part starts with a letter, so that a mistyped address is not taken for a name. */
const HostName = z
  .string()
  .regex(/^([\w-]+\.)*[a-z][\w-]*\.?$/i, 'must be a host name, such as mail.example.com');

const AllowedAddress = z
  .string()
  .refine(
    (entry) => z.union([AddressRange, HostName]).safeParse(entry).success,
    'must be addresses, ranges or host names, with no port, such as 10.0.0.0/8,relay.internal',
  )
  .refine(
    (entry) => !isIP(entry) || !objectionTo(entry, true),
    'must not list a link-local or cloud metadata address, which is never sent to',
  );

function listOf(item: z.ZodType<string, string>): z.ZodType<string[]> {
  return z
    .string()
    .transform((list) => list.split(/\s*[,\n]\s*/).filter(Boolean))
    .pipe(z.array(item))
    .default([]);
}

export const BaseUrl = HttpUrl.refine(
  (url) => !/[?#@]/.test(url),
  'must have no query, fragment or user name',
).transform((url) => url.replace(/\/+$/, ''));

/** A user that systemd or a container makes up may have none, and Docker then takes the root for it too. */
function homeOrRoot(): string {
  try {
    return homedir();
  } catch {
    return '/';
  }
}

export function dataDirOf(env: Environment): string {
  const given = setting(
    env,
    'STILLHERE_DATA_DIR',
    z
      .string()
      .regex(/^[^"']/, 'must be a path')
      .default('~/.stillhere'),
  );
  // systemd units and Compose files do not expand a tilde.
  return resolve(given.replace(/^~(?=\/|$)/, homeOrRoot));
}

export const PostgresUrl = z.string().superRefine((url, context) => {
  const fault = /^postgres(ql)?:\/\//.test(url)
    ? urlFault(url)
    : 'must start with postgres:// (leave it unset for SQLite)';
  if (fault) context.addIssue(fault);
});

export interface StorageSettings {
  dataDir: string;
  databaseUrl: string;
  /** Undefined means the one in the data folder. */
  secret?: string;
  previousSecrets: string[];
}

export function sqliteUrlIn(dataDir: string): string {
  return `sqlite:${join(dataDir, 'stillhere.db')}`;
}

export function storageSettings(env: Environment): StorageSettings {
  const dataDir = dataDirOf(env);
  return {
    dataDir,
    databaseUrl: setting(env, 'STILLHERE_DATABASE_URL', PostgresUrl.default(sqliteUrlIn(dataDir))),
    secret: setting(env, 'STILLHERE_SECRET', Secret.optional()),
    previousSecrets: setting(env, 'STILLHERE_PREVIOUS_SECRETS', listOf(Secret)),
  };
}

export function adminTokenOf(env: Environment): string | undefined {
  return setting(env, 'STILLHERE_ADMIN_TOKEN', Token.optional());
}

export function logLevelOf(env: Environment): string {
  const Level = z.enum(['info', 'warn', 'error', 'silent'], 'must be info, warn, error or silent');
  return setting(env, 'STILLHERE_LOG_LEVEL', z.string().toLowerCase().pipe(Level).default('info'));
}

const ProxyUrl = z
  .string()
  .transform((given) => (given.includes('://') ? given : `http://${given}`))
  .pipe(HttpUrl.refine((url) => !/%(?![0-9a-f]{2})/i.test(url), 'must have each "%" written as %25'));

type Threshold = `AGENT_${'OFFLINE_TIMEOUT' | 'OFFLINE_ALERT_GRACE' | 'HEALTH_SWEEP'}_SECONDS`;

export function serverSettings(env: Environment): ServerSettings {
  const threshold = (name: Threshold, range: z.ZodNumber, fallback: number): number =>
    toMs(setting(env, [`STILLHERE_${name}`, `Z4J_${name}`], numeric(range).default(fallback)));
  const wholeNumber = (name: SettingName, range: z.ZodNumber, fallback: number): number =>
    setting(env, name, numeric(range.int('must be a whole number')).default(fallback));
  const retention = (name: SettingName, fallback: number): number =>
    Math.round(DAY * setting(env, name, numeric(between(0.001, 36_500)).default(fallback)));
  const Prefix = z
    .string()
    .regex(/^[a-z][a-z0-9_]*$/i, 'must be letters, digits and "_", starting with a letter');
  return {
    host: setting(env, 'STILLHERE_HOST', z.string().default('127.0.0.1')),
    port: wholeNumber('STILLHERE_PORT', between(0, 65_535), 7477),
    trustedProxies: setting(env, 'STILLHERE_TRUSTED_PROXIES', listOf(AddressRange)),
    metricsToken: setting(env, 'STILLHERE_METRICS_TOKEN', Token.optional()),
    publicUrl: setting(env, 'STILLHERE_PUBLIC_URL', BaseUrl.optional()),
    watchdogUrl: setting(env, 'STILLHERE_WATCHDOG_URL', HttpUrl.optional()),
    proxies: {
      httpProxy: setting(env, ['http_proxy', 'HTTP_PROXY'], ProxyUrl.default('')),
      httpsProxy: setting(env, ['https_proxy', 'HTTPS_PROXY'], ProxyUrl.default('')),
      noProxy: setting(env, ['no_proxy', 'NO_PROXY'], z.string().default('')),
    },
    allowedAddresses: setting(env, 'STILLHERE_ALLOWED_ADDRESSES', listOf(AllowedAddress)),
    ehloName: setting(env, 'STILLHERE_EHLO_NAME', HostName.optional()),
    defaults: {
      timeoutMs: threshold('AGENT_OFFLINE_TIMEOUT_SECONDS', TimeoutSeconds, 30),
      graceMs: threshold('AGENT_OFFLINE_ALERT_GRACE_SECONDS', GraceSeconds, 60),
    },
    sweepMs: threshold('AGENT_HEALTH_SWEEP_SECONDS', between(0.01, 86_400), 10),
    maxEpisodesPerSweep: wholeNumber('STILLHERE_MAX_EPISODES_PER_SWEEP', between(1, 100_000), 100),
    episodeRetentionMs: retention('STILLHERE_EPISODE_RETENTION_DAYS', 30),
    auditRetentionMs: retention('STILLHERE_AUDIT_RETENTION_DAYS', 365),
    ephemeralRetentionMs: toMs(
      setting(env, 'STILLHERE_EPHEMERAL_RETENTION_SECONDS', numeric(GraceSeconds).default(3600)),
    ),
    metricsPrefix: setting(env, 'STILLHERE_METRICS_PREFIX', Prefix.default('stillhere')).replace(/_+$/, ''),
  };
}

/** What the server is given and makes no use of. */
export function ignoredSettings(env: Environment): string[] {
  const { databaseUrl } = storageSettings(env);
  return [
    ...unknownSettings(env).map(({ message }) => message),
    ...(databaseUrl.startsWith('postgres') ? ignoredParameters(databaseUrl) : []).map(
      (message) => `STILLHERE_DATABASE_URL: ${message}`,
    ),
  ];
}
