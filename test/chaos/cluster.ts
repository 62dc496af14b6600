import { ADMIN_TOKEN, bearer, call, P } from '../helpers/http.js';
import { lastingPort } from '../helpers/net/lasting-port.js';
import { startTcpProxy } from '../helpers/net/tcp-proxy.js';
import { CLI, type Environment, launch } from '../helpers/programs/child.js';
import { startPgBouncer } from '../helpers/programs/pgbouncer.js';
import { runSql, startPostgres } from '../helpers/programs/postgres.js';

/** How a replica reaches PostgreSQL. */
export type Route = 'direct' | 'proxy' | 'pgbouncer';

export type Defer = (cleanUp: () => unknown) => void;

function settingsFor(databasePort: number): Environment {
  return {
    STILLHERE_DATABASE_URL: `postgres://postgres@127.0.0.1:${databasePort}/postgres`,
    STILLHERE_SECRET: 'the-secret-of-a-chaos-run',
    STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN,
  };
}

/** The built server, on a port that it keeps through restarts. */
export class ReplicaProcess {
  readonly url: string;
  /** Each time that it ended other than as it was told to. */
  readonly badExits: string[] = [];
  #process!: ReturnType<typeof launch>;
  #sent: NodeJS.Signals | undefined;
  #retired = false;

  constructor(
    readonly port: number,
    readonly env: Environment,
    readonly proxy?: Awaited<ReturnType<typeof startTcpProxy>>,
  ) {
    this.url = `http://127.0.0.1:${port}`;
  }

  async start() {
    if (this.#retired) throw new Error('The run is over.');
    this.#sent = undefined;
    this.#process = launch(process.execPath, [CLI, 'serve'], {
      ...this.env,
      STILLHERE_PORT: String(this.port),
    });
    void this.#process.exited.then(({ code, signal, stderr }) => {
      const asTold = this.#sent === 'SIGKILL' || (this.#sent === 'SIGTERM' && code === 0);
      if (!asTold) this.badExits.push(`a replica ended with ${code ?? signal}: ${stderr.slice(-1000)}`);
    });
    await this.#process.printed('listening on');
  }

  async stop(signal: 'SIGKILL' | 'SIGTERM') {
    this.#sent = signal;
    await this.#process?.end(signal);
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT') {
    this.#process.child.kill(signal);
  }

  retire() {
    this.#retired = true;
    return this.stop('SIGKILL');
  }

  async isReady() {
    return (await call('GET', `${this.url}/readyz`).catch(() => undefined))?.status === 200;
  }
}

/** A PostgreSQL server of its own, and a replica for each route. */
export async function startCluster(routes: Route[], settings: Environment, defer: Defer) {
  const postgres = await startPostgres();
  defer(() => postgres.destroy());
  const bouncer = routes.includes('pgbouncer') ? await startPgBouncer(postgres.port) : undefined;
  defer(() => bouncer?.close());

  const replicas: ReplicaProcess[] = [];
  for (const route of routes) {
    const proxy = route === 'proxy' ? await startTcpProxy(postgres.port) : undefined;
    defer(() => proxy?.close());
    const { port } = { direct: postgres, proxy, pgbouncer: bouncer }[route] ?? postgres;
    const replica = new ReplicaProcess(await lastingPort(), { ...settingsFor(port), ...settings }, proxy);
    defer(() => replica.retire());
    replicas.push(replica);
  }
  await Promise.all(replicas.map((replica) => replica.start()));

  const api = async (method: string, path: string, body?: object) => {
    const reply = await call(method, replicas[0].url + P + path, body, bearer(ADMIN_TOKEN));
    if (reply.status >= 300) throw new Error(`${method} ${path} gave ${reply.status}: ${reply.text}`);
    return reply.json;
  };
  return {
    postgres,
    replicas,
    sql: (text: string) => runSql(postgres.url, text),
    api,
    create: (path: string, body: object) => api('POST', path, body),
    verifyAudit: () => launch(process.execPath, [CLI, 'audit', 'verify'], settingsFor(postgres.port)).exited,
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;
