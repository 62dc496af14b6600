import { dirname, join } from 'node:path';
import { sql } from 'kysely';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Heartbeats } from '../../src/agents/heartbeats/group-commit.js';
import { serverSettings } from '../../src/cli/settings.js';
import { Database } from '../../src/db/database.js';
import { engineFor } from '../../src/db/open.js';
import { openDirectory } from '../../src/index.js';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { ENGINES, emptyDatabase, temporaryFolder } from '../helpers/databases.js';
import { runSql } from '../helpers/programs/postgres.js';
import { cli } from '../helpers/programs/processes.js';
import { SECRET, startWorld, World } from '../helpers/world.js';

/** Connects without migrating. */
async function connect(url: string) {
  const db = new Database(await engineFor(url));
  onTestFinished(() => db.close());
  return db;
}

async function open(url: string) {
  const directory = await openDirectory({ url });
  onTestFinished(() => directory.close());
  return directory;
}

async function columnsOf(db: Database) {
  const tables = await db.query.introspection.getTables();
  return Object.fromEntries(tables.map(({ name, columns }) => [name, columns]));
}

describe.each(ENGINES)("the library's own tables on %s", (engine) => {
  it('are all that it creates, and all that it needs', async () => {
    const url = await emptyDatabase(engine);
    const { registry, discovery } = await open(url);
    await registry.register({ id: 'gateway' });
    await registry.register({ id: 'a', parent: 'gateway', labels: { zone: 'b' } });
    await registry.register({ id: 'a', postOnly: true, schedule: { cron: '0 * * * *' } });
    await registry.unregister('gateway');
    expect((await discovery.find({ labels: { zone: 'b' } })).items).toMatchObject([
      { id: 'a', parent: null },
    ]);
    expect(Object.keys(await columnsOf(await connect(url))).toSorted()).toEqual([
      'agent_details',
      'agent_tags',
      'agents',
      'stillhere_credential_version',
      'stillhere_directory_format',
      'stillhere_projects',
    ]);
  });

  it('take a heartbeat that was held up, though there is no table of episodes', async () => {
    const url = await emptyDatabase(engine);
    await (await open(url)).registry.register({ id: 'a' });
    const heartbeats = new Heartbeats(await connect(url));
    expect(await heartbeats.beat(1, performance.now() - MINUTE)).toMatchObject({ key: 1 });
  });

  it('are completed by a server, which then pages for the agents in them', async () => {
    const url = await emptyDatabase(engine);
    await (await open(url)).registry.register({ id: 'a' });
    const world = await new World(url, { ...serverSettings({}), port: 0 }).start();
    const tables = await columnsOf(world.db);
    expect(tables).toEqual(await columnsOf((await startWorld(engine)).db));

    const hook = await world.webhook();
    await world.ping((await world.api('POST', '/agents/a/tokens', {})).token);
    await world.run(91 * SECOND);
    expect(hook.events).toEqual(['agent.offline a']);
  });

  it('stay usable when a newer server has migrated its own', async () => {
    const world = await startWorld(engine);
    await world.liveAgent('a');
    await world.db.query.updateTable('stillhere_format').set({ version: 99 }).execute();
    expect(await (await open(world.databaseUrl)).discovery.findById('a')).toMatchObject({ id: 'a' });
    await expect(world.restart()).rejects.toThrow('newer version of Stillhere (format 99;');
  });

  it('stay usable by an older library and an older server after a migration that only adds', async () => {
    const url = await emptyDatabase(engine);
    const { registry, discovery } = await open(url);
    await registry.register({ id: 'gateway' });
    await registry.register({ id: 'a', parent: 'gateway', endpoint: 'http://a' });
    const world = await new World(url, { ...serverSettings({}), port: 0 }).start();
    const before = [await discovery.findById('a'), await world.agent('a')];

    const newer = await connect(url);
    for (const table of ['agents', 'agent_details'])
      await sql.raw(`alter table ${table} add column "new_in_${table}" text`).execute(newer.query);
    await newer.query.updateTable('stillhere_directory_format').set({ version: 99 }).execute();
    expect([await discovery.findById('a'), await world.agent('a')]).toEqual(before);
    await (await open(url)).registry.register({ id: 'b' });
    await world.restart();
    expect(await world.agent('b')).toMatchObject({ id: 'b' });
    expect(await world.db.query.selectFrom('stillhere_directory_format').select('version').execute()).toEqual(
      [{ version: 99 }],
    );

    await world.db.query.updateTable('stillhere_directory_format').set({ oldestVersion: 99 }).execute();
    await expect(open(world.databaseUrl)).rejects.toThrow('newer version of Stillhere (directory format 99;');
  });

  it('can be backed up and moved before any server has run', async () => {
    const url = await emptyDatabase('sqlite');
    const directory = await open(url);
    await directory.registry.register({ id: 'a' });
    await directory.close();
    const env = { STILLHERE_DATA_DIR: dirname(url.slice('sqlite:'.length)), STILLHERE_SECRET: SECRET };
    const copy = join(temporaryFolder(), 'copy.db');
    const target = engine === 'sqlite' ? `sqlite:${copy}` : await emptyDatabase(engine);
    const args = engine === 'sqlite' ? ['backup', copy] : ['migrate-data', '--to', target];
    expect(await cli(env, ...args)).toMatchObject({ code: 0, stderr: '' });
    expect(await (await open(target)).discovery.findById('a')).toMatchObject({ id: 'a' });
  });

  it("leave alone an application's table that only a server would clash with", async () => {
    const url = await emptyDatabase(engine);
    await sql`create table agent_runs (id integer)`.execute((await connect(url)).query);
    await (await open(url)).registry.register({ id: 'a' });
    const server = new World(url, { ...serverSettings({}), port: 0 });
    await expect(server.start()).rejects.toThrow('has a table "agent_runs" that is not Stillhere\'s');
  });
});

it.skipIf(!ENGINES.includes('postgres'))(
  "needs only to read and write a server's tables on PostgreSQL",
  async () => {
    const { databaseUrl } = await startWorld('postgres');
    const role = `app_${crypto.randomUUID().slice(0, 8)}`;
    // These are the tables that 0.1.0 made, so they are the ones that an existing role has rights to.
    await runSql(
      databaseUrl,
      `create role ${role} login; grant select on stillhere_format to ${role};
    grant select, insert, update, delete on agents, agent_details, agent_tags, stillhere_projects, stillhere_credential_version to ${role}`,
    );
    const { registry, discovery } = await open(databaseUrl.replace('postgres@', `${role}@`));
    await registry.register({ id: 'a' });
    expect(await discovery.findById('a')).toMatchObject({ id: 'a' });
  },
);
