import { Socket } from 'node:net';
import { Client, type ClientConfig, Pool, type PoolClient } from 'pg';
import { PATIENT_HANDSHAKE } from '../../client/wire.js';
import { codeOf, messageOf } from '../../support/errors.js';
import { configsOf } from './postgres-url.js';

export interface Connections {
  connect(): Promise<PoolClient>;
  end(): Promise<void>;
}

/** pg connects a socket by its port and host alone, and offers no other place for options. */
function patientSocket(): Socket {
  const socket = new Socket();
  const connect = socket.connect.bind(socket);
  return Object.assign(socket, {
    connect: (port: number | string, host?: string) =>
      typeof port === 'string' && !host
        ? connect(port)
        : connect({ ...PATIENT_HANDSHAKE, port: Number(port), host }),
  });
}

/** pg leaves its socket open when it gives up on a login, which keeps the process alive until the server hangs up. */
class TidyClient extends Client {
  constructor(config?: ClientConfig) {
    super(config);
    const connect = this.connect.bind(this);
    Object.assign(this, {
      connect: (done: (error: Error | null) => void) =>
        connect((error: Error | null) => {
          if (error) this.connection.stream.destroy();
          done(error);
        }),
    });
  }
}

function createPool(config: ClientConfig): Pool {
  const pool = new Pool({
    keepAlive: true,
    allowExitOnIdle: true,
    fallback_application_name: 'stillhere',
    ...config,
    Client: TidyClient,
    stream: patientSocket,
    // For the scans that run outside a transaction. Where PgBouncer loses the setting, they are only slower.
    // oxlint-disable-next-line typescript/no-misused-promises -- the pool does wait for it, although its types do not say so
    onConnect: (client) => client.query('set jit = off'),
  });
  // The pool drops an idle connection that breaks, and the next query opens another.
  pool.on('error', () => {});
  return pool;
}

function lacksTls(error: unknown): boolean {
  return messageOf(error) === 'The server does not support SSL connections';
}

/** `pg_hba.conf` may take a user only with TLS, or only without. PgBouncer says so with the second code. */
function mayTakeOtherKind(error: unknown): boolean {
  return lacksTls(error) || ['28000', '08P01'].includes(codeOf(error) ?? '');
}

/** Connects with TLS or without, as `sslmode` allows, and keeps to the kind that last worked. */
export function connectionsTo(url: string): Connections {
  let pools = configsOf(url).map(createPool);
  return {
    async connect() {
      const failures: unknown[] = [];
      for (const pool of pools) {
        try {
          const client = await pool.connect();
          if (failures.length > 0) pools = [pool, ...pools.filter((other) => other !== pool)];
          return client;
        } catch (error) {
          failures.push(error);
          if (!mayTakeOtherKind(error)) throw error;
        }
      }
      throw failures.find((error) => !lacksTls(error)) ?? failures[0];
    },
    async end() {
      await Promise.all(pools.map((pool) => pool.end()));
    },
  };
}

/** What to do about the failures whose own words do not say. Each is matched against the error's code and message. */
const ADVICE: [RegExp, string][] = [
  [
    /client password must be a/,
    'The server wants a password. Put it in the URL, as in postgres://user:password@host/database.',
  ],
  [
    /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/,
    "Add sslrootcert=<file> to the URL, with your provider's certificate authority.",
  ],
  [/ERR_TLS_CERT_ALTNAME/, 'Use the host name that is on its certificate, or sslmode=verify-ca.'],
  [/does not support SSL/, 'Turn TLS on there, or use sslmode=prefer.'],
  [/unsupported startup parameter/, 'PgBouncer refuses "options" in the URL. Use ALTER ROLE … SET instead.'],
];

export function explainFailure(error: unknown): string {
  const advice = ADVICE.find(([pattern]) => pattern.test(`${codeOf(error)} ${messageOf(error)}`))?.[1];
  return advice ? `${messageOf(error)}. ${advice}` : messageOf(error);
}
