import { onTestFinished } from 'vitest';
import { hashSecret } from '../../src/access/secrets.js';
import { serverSettings } from '../../src/cli/settings.js';
import type { Database } from '../../src/db/database.js';
import { engineFor, openDatabase } from '../../src/db/open.js';
import { type Server, startServer } from '../../src/http/server.js';
import type { ServerSettings } from '../../src/runtime/settings.js';
import { Keyring } from '../../src/support/keyring.js';
import { type EngineName, emptyDatabase } from './databases.js';
import { ADMIN_TOKEN, bearer, call, P } from './http.js';
import { startReceiver } from './receiver.js';
import { VirtualClock } from './virtual-clock.js';

export const SECRET = 'the-secret-that-tests-use';

/**
 * A real server on a real database, with a virtual clock. Its loops do not run: a test moves time
 * and then says when to sweep and deliver.
 */
export class World {
  readonly logged: unknown[][] = [];
  keyring = new Keyring(SECRET);
  server!: Server;
  db!: Database;
  #running = false;

  constructor(
    readonly databaseUrl: string,
    readonly settings: ServerSettings,
    readonly clock = new VirtualClock(),
  ) {
    onTestFinished(() => this.stop());
  }

  get replica() {
    return this.server.replica;
  }

  async start() {
    const { keyring, settings, clock } = this;
    const record = (...args: unknown[]) => void this.logged.push(args);
    const log = { info: record, warn: record, error: record };
    const db = await openDatabase(clock.drive(await engineFor(this.databaseUrl)));
    const adminTokens = [{ actor: 'admin-token', token: ADMIN_TOKEN }];
    this.server = await startServer({ db, keyring, adminTokens, settings, clock, log }).catch(
      async (error) => {
        await db.close();
        throw error;
      },
    );
    this.db = db;
    this.#running = true;
    return this;
  }

  async stop() {
    if (!this.#running) return;
    this.#running = false;
    await this.server.close();
    await this.db.close();
  }

  async restart(downForMs = 0) {
    await this.stop();
    this.clock.advance(downForMs);
    await this.start();
  }

  /** Another replica on the same database and clock. */
  addReplica() {
    return new World(this.databaseUrl, this.settings, this.clock).start();
  }

  /** Lets watched time pass, as if the watch had advanced every second of it. */
  async pass(ms: number) {
    await this.replica.watch.advance();
    this.clock.advance(ms);
    await this.db.query
      .updateTable('stillhere_watch')
      .set({ watchedUntil: this.clock.time, runningUntil: this.clock.time })
      .execute();
    await this.replica.watch.advance();
  }

  /** Lets time pass, then sweeps, routes and delivers all that is due. */
  async run(ms = 0) {
    await this.pass(ms);
    while ((await this.replica.sweep()).more);
    await this.replica.checkPools();
    while ((await this.replica.route()) + (await this.replica.runRules()) > 0);
    await this.replica.deliver();
  }

  request(
    method: string,
    path: string,
    body?: unknown,
    headers: Record<string, string> = bearer(ADMIN_TOKEN),
  ) {
    return call(method, this.server.url + path, body, headers);
  }

  /** Calls the default project's API, and throws unless it succeeds. */
  async api(method: string, path: string, body?: unknown) {
    const { status, text, json } = await this.request(method, P + path, body);
    if (status >= 300) throw new Error(`${method} ${path} gave ${status}: ${text}`);
    return json;
  }

  async list(path: string) {
    return (await this.api('GET', `${path}${path.includes('?') ? '&' : '?'}limit=1000`)).items;
  }

  ping(token: string) {
    return this.request('GET', `/ping/${token}`, undefined, {});
  }

  agent(id: string) {
    return this.api('GET', `/agents/${encodeURIComponent(id)}`);
  }

  /** Adds an agent, sends its first heartbeat and gives its token. */
  async liveAgent(id: string, fields = {}): Promise<string> {
    const { token } = await this.api('POST', '/agents', { id, ...fields });
    await this.ping(token);
    return token;
  }

  /** Enrols agents `<prefix>-0` and up with one heartbeat each. The result makes some of them beat again. */
  async liveFleet(prefix: string, count: number, fields = {}) {
    const { key } = await this.api('POST', '/enrolment-keys', { name: prefix, ...fields });
    const hash = hashSecret(key);
    const beat = (from = 0, to = count) =>
      Promise.all(
        Array.from({ length: to - from }, (_value, at) =>
          this.replica.ingest.beat({ hash, agent: { id: `${prefix}-${from + at}` }, create: true }),
        ),
      );
    await beat();
    return beat;
  }

  /** A receiver, and a subscribed webhook channel that sends to it. */
  async webhook(name = 'ops', subscription = {}) {
    const receiver = await startReceiver();
    const channel = await this.api('POST', '/channels', {
      name,
      type: 'webhook',
      config: { url: `${receiver.url}/hook` },
    });
    const { id } = await this.api('POST', '/subscriptions', { channelId: channel.id, ...subscription });
    return Object.assign(receiver, { channelId: channel.id, secret: channel.secret, subscriptionId: id });
  }
}

export async function startWorld(engine: EngineName, settings: Partial<ServerSettings> = {}) {
  return new World(await emptyDatabase(engine), { ...serverSettings({}), port: 0, ...settings }).start();
}
