import { type Clock, systemClock } from './clock.js';
import type { StillhereError } from './errors.js';

export const STATUSES = [
  'STARTING',
  'RUNNING',
  'SUSPENDED',
  'STOPPING',
  'STOPPED',
  'ERROR',
  'CRASHED',
] as const;
export type Status = (typeof STATUSES)[number];
export const STATUS_RULE = `must be one of ${STATUSES.join(', ')}`;

export interface ConnectOptions {
  /** The server's address, with its sub-path if it has one. Give this or `urls`. */
  url?: string | undefined;
  /** Addresses of replicas, tried in order. */
  urls?: readonly string[] | undefined;
  /** The agent's own token. Give this, or `key` and `id`. */
  token?: string | undefined;
  /** An enrolment key. The agent is registered if it is new. */
  key?: string | undefined;
  id?: string | undefined;
  /** A newly enrolled agent's name. */
  name?: string | undefined;
  /** A newly enrolled agent's labels. */
  labels?: Readonly<Record<string, string>> | undefined;
  /** If this is left out, the status on the server stays as it is. */
  status?: Status | undefined;
  /** Called before each heartbeat after the first. Unless it gives true within an interval, none is sent. */
  health?: (() => boolean | Promise<boolean>) | undefined;
  /** Called once for each error code, until a heartbeat is stored again. The default is `console.warn`. */
  onError?: ((error: StillhereError) => unknown) | undefined;
  clock?: Clock | undefined;
}

export interface Credential {
  secret: string;
  enrolment?: { id: string; name: string | undefined; labels: string[] };
}

export interface Settings {
  /** Each URL ends with a slash. */
  servers: [URL, ...URL[]];
  credential: Credential;
  status: Status | undefined;
  health: (() => unknown) | undefined;
  onError: (error: StillhereError) => unknown;
  clock: Clock;
}

const KNOWN = new Set('url urls token key id name labels status health onError clock'.split(' '));

/** No message repeats a value, since a secret may have been put in the wrong place. */
function check(condition: unknown, option: string, rule: string): asserts condition {
  if (!condition) throw new TypeError(`${option}: ${rule}`);
}

function isText(value: unknown): value is string {
  return typeof value === 'string' && value.isWellFormed();
}

function serverOf(text: unknown): URL {
  const isHttp = isText(text) && /^https?:\/\//i.test(text.trim()) && URL.canParse(text.trim());
  check(isHttp, 'url', 'must be an http:// or https:// URL');
  const url = new URL(text.trim());
  check(!url.search && !url.hash, 'url', 'must have no query or fragment');
  check(!url.pathname.includes('/ping/'), 'url', "must be the server's address, not a ping URL");
  if (!url.pathname.endsWith('/')) url.pathname += '/';
  return url;
}

function serversOf({ url, urls }: ConnectOptions): Settings['servers'] {
  check(url === undefined || urls === undefined, 'url', 'must not be given with urls');
  check(urls === undefined || (Array.isArray(urls) && urls.length > 0), 'urls', 'must be a list of URLs');
  const [first, ...others]: readonly unknown[] = urls ?? [url];
  return [serverOf(first), ...others.map(serverOf)];
}

/** A secret that was read from a file often ends with a newline. */
function secretOf(text: unknown, option: string): string {
  check(isText(text) && /^[\w-]+$/.test(text.trim()), option, 'must be letters, digits, "_" and "-"');
  return text.trim();
}

function labelsOf(labels: unknown = {}): string[] {
  const isRecord = typeof labels === 'object' && labels !== null && !(Symbol.iterator in labels);
  check(isRecord, 'labels', 'must be an object of strings');
  return Object.entries(labels).map(([name, value]) => {
    check(/^[^\s=,]+$/.test(name), 'labels', 'a name must not be empty or contain a space, "=" or ","');
    check(isText(value), 'labels', 'must be an object of strings');
    return `${name}=${value}`;
  });
}

function credentialOf({ token, key, id, name, labels }: ConnectOptions): Credential {
  if (key === undefined) {
    check(token !== undefined, 'token', 'is required, unless key and id are given');
    for (const [option, value] of Object.entries({ id, name, labels }))
      check(value === undefined, option, 'goes with key; a token already names its agent');
    return { secret: secretOf(token, 'token') };
  }
  check(token === undefined, 'token', 'must not be given with key');
  check(isText(id) && id !== '', 'id', 'is required with key, and must be text');
  check(id !== '.' && id !== '..', 'id', 'must not be "." or "..", which a URL cannot carry');
  check(name === undefined || isText(name), 'name', 'must be text');
  return { secret: secretOf(key, 'key'), enrolment: { id, name, labels: labelsOf(labels) } };
}

/** Throws a TypeError that names the bad option. */
export function settingsOf(options: ConnectOptions): Settings {
  check(typeof options === 'object' && options !== null, 'options', 'must be an object');
  // A misspelt `health` would otherwise let a stuck worker go on sending heartbeats.
  for (const option of Object.keys(options)) check(KNOWN.has(option), option, 'is not an option');
  const { status, health, onError, clock = systemClock } = options;
  check(status === undefined || STATUSES.includes(status), 'status', STATUS_RULE);
  for (const [option, value] of Object.entries({ health, onError }))
    check(value === undefined || typeof value === 'function', option, 'must be a function');
  return {
    servers: serversOf(options),
    credential: credentialOf(options),
    status,
    health,
    onError: onError ?? ((error) => console.warn(`stillhere: ${error.message}`)),
    clock,
  };
}
