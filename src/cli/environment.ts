import { readFileSync } from 'node:fs';
import leven from 'leven';
import { codeOf, Refusal } from '../support/errors.js';

export type Environment = Record<string, string | undefined>;

const SETTINGS = [
  'STILLHERE_ADMIN_TOKEN',
  'STILLHERE_AGENT_HEALTH_SWEEP_SECONDS',
  'STILLHERE_AGENT_ID',
  'STILLHERE_AGENT_NAME',
  'STILLHERE_AGENT_OFFLINE_ALERT_GRACE_SECONDS',
  'STILLHERE_AGENT_OFFLINE_TIMEOUT_SECONDS',
  'STILLHERE_AGENT_TOKEN',
  'STILLHERE_ALLOWED_ADDRESSES',
  'STILLHERE_AUDIT_RETENTION_DAYS',
  'STILLHERE_DATA_DIR',
  'STILLHERE_DATABASE_URL',
  'STILLHERE_EHLO_NAME',
  'STILLHERE_ENROLMENT_KEY',
  'STILLHERE_EPHEMERAL_RETENTION_SECONDS',
  'STILLHERE_EPISODE_RETENTION_DAYS',
  'STILLHERE_HOST',
  'STILLHERE_LOG_LEVEL',
  'STILLHERE_MAX_EPISODES_PER_SWEEP',
  'STILLHERE_METRICS_PREFIX',
  'STILLHERE_METRICS_TOKEN',
  'STILLHERE_PING_URL',
  'STILLHERE_PORT',
  'STILLHERE_PREVIOUS_SECRETS',
  'STILLHERE_PROJECT',
  'STILLHERE_PUBLIC_URL',
  'STILLHERE_SECRET',
  'STILLHERE_TOKEN',
  'STILLHERE_TRUSTED_PROXIES',
  'STILLHERE_URL',
  'STILLHERE_WATCHDOG_URL',
] as const;

/** Only a name from the list can be read, so the list cannot fall behind. The others are not Stillhere's own. */
export type SettingName = (typeof SETTINGS)[number] | `Z4J_${string}` | `${string}_${'proxy' | 'PROXY'}`;

const KNOWN = SETTINGS.flatMap((name) => [name, `${name}_FILE`]);

/** Kubernetes sets these for every Service, so one named `stillhere` brings `STILLHERE_PORT=tcp://…`. */
function isServiceLink(name: string, value: string): boolean {
  return (
    /_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP|SCTP)/.test(name) ||
    (name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value))
  );
}

function contentOf(name: string, path: string): string {
  let content: string;
  try {
    content = readFileSync(path, 'utf8').trim();
  } catch (error) {
    // The path is not repeated, since it may be the secret itself under the wrong name.
    throw new Refusal(
      'invalid',
      `${name}: must be the path of a file that this user can read (${codeOf(error)})`,
    );
  }
  // Taking it for unset could start the server on an empty database.
  if (content === '') throw new Refusal('invalid', `${name}: the file is empty`);
  return content;
}

/** A setting's text, from its variable or from the file that `…_FILE` names, as with Docker's secrets. */
export function settingText(env: Environment, name: SettingName): string | undefined {
  const value = env[name]?.trim();
  const path = env[`${name}_FILE`]?.trim();
  if (!value || isServiceLink(name, value)) return path ? contentOf(`${name}_FILE`, path) : undefined;
  if (path) throw new Refusal('invalid', `${name}: is set, and so is ${name}_FILE; unset one of them`);
  return value;
}

export interface UnknownSetting {
  message: string;
  /** It is close to a real one. Any other may be the user's own, for a config file. */
  isMisspelt: boolean;
}

export function unknownSettings(env: Environment): UnknownSetting[] {
  return Object.entries(env)
    .filter(
      ([name, value = '']) =>
        /^STILL_?HERE_/i.test(name) && !KNOWN.includes(name) && !isServiceLink(name, value),
    )
    .map(([name]) => {
      const upper = name.toUpperCase();
      const [closest] = KNOWN.filter(
        (known) => leven(upper, known) <= 2 || known.startsWith(`${upper}_`),
      ).toSorted((a, b) => leven(upper, a) - leven(upper, b));
      const advice = closest ? `Did you mean ${closest}?` : "The manual's settings.md lists them all.";
      return {
        message: `${name} is not a setting, and is ignored. ${advice}`,
        isMisspelt: closest !== undefined,
      };
    });
}
