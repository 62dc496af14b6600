import { existsSync, readFileSync } from 'node:fs';
import { unescape } from 'node:querystring';
import type { ConnectionOptions } from 'node:tls';
import type { ClientConfig } from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';
import { codeOf, Refusal } from '../../support/errors.js';
import { SECOND } from '../../support/time.js';

// A provider's URL is written for libpq, and pg gives its TLS parameters other meanings. So those are read here.

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'no-verify'];

const OWN_PARAMETERS = [
  'ssl',
  'sslmode',
  'sslrootcert',
  'sslcert',
  'sslkey',
  'sslpassword',
  'uselibpqcompat',
  'channel_binding',
  'connect_timeout',
  'dbname',
];
const PARAMETERS_OF_PG = [
  'host',
  'port',
  'user',
  'password',
  'options',
  'application_name',
  'fallback_application_name',
  'client_encoding',
  'sslnegotiation',
  'statement_timeout',
  'lock_timeout',
  'idle_in_transaction_session_timeout',
];

/** Where OpenSSL finds the system's authorities on Debian, on Red Hat, and on Alpine or macOS. */
const SYSTEM_AUTHORITIES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/cert.pem',
];

/** As in libpq, the last of a repeated parameter counts, and a `+` is no space. In `options` it is one, as pg has it. */
function split(url: string): { base: string; parameters: Map<string, string> } {
  const [base = '', ...query] = url.split('?');
  const pairs = query
    .join('?')
    .split('&')
    .filter(Boolean)
    .map((pair): [string, string] => {
      const [name = '', ...value] = (pair.startsWith('options=') ? pair.replaceAll('+', ' ') : pair).split(
        '=',
      );
      return [name, unescape(value.join('='))];
    });
  return { base, parameters: new Map(pairs) };
}

const VALUES = new Map([
  ['sslmode', SSL_MODES],
  ['channel_binding', ['disable', 'prefer', 'require']],
]);

/** It never repeats a part of the URL, since a misplaced character can put the password anywhere. */
export function urlFault(url: string): string | undefined {
  const { base, parameters } = split(url);
  const [, authority = '', path = ''] = /^\w+:\/\/([^/]*)(.*)$/s.exec(base) ?? [];
  const isCutShort =
    !authority.includes('@') && /^[^[]*:/.test(authority) && url.includes('@') && !parameters.has('user');
  const hasOddName = [...parameters.keys()].some((name) => !/^[\w.-]+$/.test(name));
  if (url.includes('#') || isCutShort || path.includes('@') || hasOddName)
    return 'has a "#", "?" or "/" in its password; percent-encode them as %23, %3F and %2F';
  if (/,[^@]*$/.test(authority)) return "must name one host; use your provider's address for the primary";
  if (!URL.canParse(base.replace('@/', '@host/')))
    return 'must look like postgres://user:password@host:5432/database, with special characters percent-encoded';
  if (!/^\d*$/.test(parameters.get('connect_timeout') ?? ''))
    return 'must have its connect_timeout in whole seconds';
  for (const [name, values] of VALUES)
    if (parameters.has(name) && !values.includes(parameters.get(name) ?? ''))
      return `has a ${name} that is none of ${values.join(', ')}`;
  return undefined;
}

export function ignoredParameters(url: string): string[] {
  return [...split(url).parameters.keys()]
    .filter((name) => !OWN_PARAMETERS.includes(name) && !PARAMETERS_OF_PG.includes(name))
    .map((name) => {
      const advice = /schema|search_path/i.test(name)
        ? ' Choose a schema with ALTER ROLE … SET search_path.'
        : '';
      return `the parameter ${JSON.stringify(name)} is ignored.${advice}`;
    });
}

/** A parameter of the URL, or else libpq's variable for it. */
type Parameter = (name: string) => string | undefined;

function fileOf(name: string, path: string | undefined): string | undefined {
  try {
    return path && readFileSync(path, 'utf8');
  } catch (error) {
    throw new Error(`${name}: cannot read ${path} (${codeOf(error)})`, { cause: error });
  }
}

/** pg's own `ssl` parameter, as an `sslmode`. Any value but these asks for checked TLS. */
const MODES_OF_SSL = new Map([
  ['0', 'disable'],
  ['false', 'disable'],
  ['no-verify', 'no-verify'],
]);

/** The kinds of connection to try, in order. False is one without TLS. */
function tlsOf(parameter: Parameter): (ConnectionOptions | false)[] {
  const root = parameter('sslrootcert');
  const mode = parameter('sslmode') ?? (root === 'system' ? 'verify-full' : 'prefer');
  if (!SSL_MODES.includes(mode)) throw new Error(`PGSSLMODE: must be one of ${SSL_MODES.join(', ')}`);
  // Anyone can get a certificate from a public authority, so those prove nothing unless the name is checked.
  if (root === 'system' && mode !== 'verify-full')
    throw new Error('sslrootcert=system goes only with sslmode=verify-full');
  if (mode === 'disable') return [false];
  const system = (): string | undefined => process.env.SSL_CERT_FILE ?? SYSTEM_AUTHORITIES.find(existsSync);
  const options: ConnectionOptions = {
    ca: fileOf('sslrootcert', root === 'system' ? system() : root),
    cert: fileOf('sslcert', parameter('sslcert')),
    key: fileOf('sslkey', parameter('sslkey')),
    passphrase: parameter('sslpassword'),
    rejectUnauthorized: mode !== 'no-verify' && (mode.startsWith('verify') || root !== undefined),
  };
  if (mode !== 'verify-full' && root !== undefined) options.checkServerIdentity = () => undefined;
  if (mode === 'allow') return [false, options];
  return mode === 'prefer' ? [options, false] : [options];
}

/** The settings to connect with. If there are two, the second is for a server that refuses the first. */
export function configsOf(url: string): ClientConfig[] {
  const fault = urlFault(url);
  if (fault) throw new Refusal('invalid', `url: ${fault}`);
  const { base, parameters } = split(url);
  const ssl = parameters.get('ssl');
  if (ssl && !parameters.has('sslmode')) parameters.set('sslmode', MODES_OF_SSL.get(ssl) ?? 'verify-full');
  const parameter: Parameter = (name) =>
    parameters.get(name) || process.env[`PG${name.toUpperCase()}`] || undefined;
  const config: ClientConfig = {
    ...parseIntoClientConfig(base),
    ...Object.fromEntries([...parameters].filter(([name]) => PARAMETERS_OF_PG.includes(name))),
    ...(parameters.has('dbname') && { database: parameters.get('dbname') }),
    connectionTimeoutMillis: (Number(parameter('connect_timeout')) || 5) * SECOND,
    enableChannelBinding: parameter('channel_binding') !== 'disable',
  };
  const isSocket = (config.host || process.env.PGHOST)?.startsWith('/');
  return (isSocket ? [false] : tlsOf(parameter)).map((tls) => Object.assign({}, config, { ssl: tls }));
}
