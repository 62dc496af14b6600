import { sql } from 'kysely';
import { serverSettings } from '../../src/cli/settings.js';
import { type EngineName, emptyDatabase } from '../helpers/databases.js';
import { ADMIN_TOKEN } from '../helpers/http.js';
import { SECRET, World } from '../helpers/world.js';
import { release } from './release.js';

/** Fixed, so that links are the same whichever port a server gets. */
const PUBLIC_URL = 'http://localhost:7477';

/** A world whose server is the release. What touches a server's insides is overridden, and stays as released. */
class ReleasedWorld extends World {
  #released;

  override async start() {
    const { load } = await release();
    const { engineFor, openDatabase } = await load('db/open.js');
    const { serverSettings: releasedSettings } = await load('cli/settings.js');
    const { Keyring } = await load('support/keyring.js');
    const { startServer } = await load('server/server.js');
    const { clock } = this;
    const record = (...args: unknown[]) => void this.logged.push(args);
    const engine = await engineFor(this.databaseUrl);
    const db = await openDatabase({ ...engine, now: () => sql`cast(${clock.time} as bigint)` });
    const server = await startServer({
      db,
      clock,
      keyring: new Keyring(SECRET),
      adminTokens: [{ actor: 'admin-token', token: ADMIN_TOKEN }],
      settings: releasedSettings({ STILLHERE_PORT: '0', STILLHERE_PUBLIC_URL: PUBLIC_URL }),
      log: { info: record, warn: record, error: record },
    });
    this.server = server;
    this.#released = { db, server, replica: server.replica };
    return this;
  }

  override async stop() {
    const released = this.#released;
    this.#released = undefined;
    await released?.server.close();
    await released?.db.close();
  }

  /** Throws unless it succeeds, so that no feature drops out of the data unnoticed. */
  override async request(...args: Parameters<World['request']>) {
    const reply = await super.request(...args);
    if (reply.status >= 300) throw new Error(`${args[0]} ${args[1]} gave ${reply.status}: ${reply.text}`);
    return reply;
  }

  override async pass(ms: number) {
    const { db, replica } = this.#released;
    await replica.advanceWatch();
    this.clock.advance(ms);
    await db.query.updateTable('stillhere_watch').set({ watchedUntil: this.clock.time }).execute();
    await replica.advanceWatch();
  }

  /** Lets time pass and confirms outages, but leaves their events unrouted. */
  async confirm(ms: number) {
    await this.pass(ms);
    while ((await this.#released.replica.sweep()).more);
  }

  override async run(ms = 0) {
    const { replica } = this.#released;
    await this.confirm(ms);
    await replica.checkPools();
    while ((await replica.route()) + (await replica.runRules()) > 0);
    await replica.deliver();
  }

  /** Stops the release, and starts today's code on its database at the same instant. */
  async upgrade() {
    await this.stop();
    return new World(this.databaseUrl, this.settings, this.clock).start();
  }
}

export async function startReleasedWorld(engine: EngineName) {
  const settings = { ...serverSettings({}), port: 0, publicUrl: PUBLIC_URL };
  return new ReleasedWorld(await emptyDatabase(engine), settings).start();
}
