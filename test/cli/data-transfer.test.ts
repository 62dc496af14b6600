import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { sql } from 'kysely';
import { expect, it } from 'vitest';
import { verifyAudit } from '../../src/audit/verify.js';
import type { Database } from '../../src/db/database.js';
import { engineFor, openDatabase } from '../../src/db/open.js';
import { DAY, HOUR, SECOND } from '../../src/support/time.js';
import { ENGINES, emptyDatabase, temporaryFolder } from '../helpers/databases.js';
import { cli } from '../helpers/programs/processes.js';
import { answering } from '../helpers/receiver.js';
import { START } from '../helpers/virtual-clock.js';
import { SECRET, startWorld, World } from '../helpers/world.js';

function environmentOf(world: World) {
  return { STILLHERE_DATA_DIR: dirname(world.databaseUrl.slice('sqlite:'.length)), STILLHERE_SECRET: SECRET };
}

it("restores yesterday's backup, taken online, and pages only the agent that is down", async () => {
  const world = await startWorld('sqlite');
  // The command line reads the real clock, so the backup is taken a day before it.
  world.clock.step(Date.now() - START - DAY - 21 * HOUR);
  const hook = await world.webhook();
  const daily = await world.liveAgent('daily', { timeoutSeconds: (25 * HOUR) / SECOND });
  const recovered = await world.liveAgent('recovered');
  await world.liveAgent('dead');
  await world.api('POST', '/agents', { id: 'new' });
  hook.respond = answering(503);
  await world.run(20 * HOUR);

  const env = environmentOf(world);
  const file = `${temporaryFolder()}/backup.db`;
  expect(await cli(env, 'backup', file)).toMatchObject({ code: 0 });
  expect(statSync(file).mode & 0o077).toBe(0);
  expect((await cli(env, 'backup', file)).stderr).toContain('exists');
  expect((await cli(env, 'restore', file)).stderr).toContain('Stop the server first');
  await world.stop();
  expect((await cli({ ...env, STILLHERE_SECRET: 'not-the-right-secret' }, 'restore', file)).stderr).toContain(
    'STILLHERE_SECRET',
  );
  expect((await cli(env, 'restore', 'package.json')).stderr).toContain('is not a Stillhere database');
  writeFileSync(`${env.STILLHERE_DATA_DIR}/stillhere.db`, 'damaged beyond repair');
  expect(await cli(env, 'restore', file)).toMatchObject({ code: 0 });
  expect(readdirSync(env.STILLHERE_DATA_DIR)).toEqual(['stillhere.db', expect.stringContaining('replaced')]);

  hook.respond = answering(200);
  world.clock.step(Date.now() - world.clock.time + SECOND);
  await world.start();
  await world.run(10 * SECOND);
  await world.ping(recovered);
  await world.api('PATCH', '/agents/recovered', { timeoutSeconds: DAY / SECOND });
  await world.run(23 * HOUR);
  expect((await world.ping(daily)).status).toBe(200);
  expect(hook.events).toEqual(['agent.offline dead']);
  expect(await verifyAudit(world.db, world.keyring)).toMatchObject({ ok: true });
});

async function contents(db: Database) {
  const tables = (await db.engine.tableNames.execute(db.query)).rows
    .map(({ name }) => name)
    .filter((name) => !name.startsWith('sqlite'));
  const all = {};
  for (const table of tables) {
    all[table] = (await sql`select * from ${sql.id(table)}`.execute(db.query)).rows
      .map((row) => JSON.stringify(row))
      .toSorted();
  }
  return all;
}

it.skipIf(!ENGINES.includes('postgres'))(
  'moves everything to PostgreSQL, with tokens, backlog and audit chain',
  async () => {
    const before = await startWorld('sqlite');
    const hook = await before.webhook();
    hook.respond = answering(503);
    const token = await before.liveAgent('a', { name: 'Größe "\\" 🚨', labels: { zone: 'b' } });
    await before.liveAgent('removed');
    await before.api('DELETE', '/agents/removed');
    await before.run(91 * SECOND);
    const url = await emptyDatabase('postgres');
    const env = { ...environmentOf(before), STILLHERE_DATABASE_URL: url };
    expect((await cli(env, 'migrate-data')).stderr).toContain('Stop the server first');
    await before.stop();
    expect((await cli(env, 'migrate-data')).stdout).toContain('The audit log verifies');
    expect((await cli(env, 'migrate-data')).stderr).toContain('already holds');

    const [source, target] = await Promise.all(
      [before.databaseUrl, url].map(async (each) => openDatabase(await engineFor(each))),
    );
    expect(await contents(target)).toEqual(await contents(source));
    await Promise.all([source.close(), target.close()]);

    const after = await new World(url, before.settings, before.clock).start();
    hook.respond = answering(200);
    await after.ping(token);
    await after.run(30 * SECOND);
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a']);
    await after.liveAgent('next');
    expect(
      await after.db.query.selectFrom('agents').select('key').where('id', '=', 'next').execute(),
    ).toEqual([{ key: 3 }]);
    expect(await verifyAudit(after.db, after.keyring)).toMatchObject({ ok: true });
  },
);

it.skipIf(!ENGINES.includes('postgres'))(
  "prepares a database that PostgreSQL's own tools have restored",
  async () => {
    const world = await startWorld('postgres');
    world.clock.step(Date.now() - START - DAY - 21 * HOUR);
    const hook = await world.webhook();
    await world.liveAgent('daily', { timeoutSeconds: (25 * HOUR) / SECOND });
    await world.run(20 * HOUR);
    await world.stop();
    const env = { STILLHERE_DATA_DIR: temporaryFolder(), STILLHERE_SECRET: SECRET };
    expect((await cli(env, 'restore')).stderr).toContain('name the backup');
    expect(await cli({ ...env, STILLHERE_DATABASE_URL: world.databaseUrl }, 'restore')).toMatchObject({
      code: 0,
    });
    world.clock.step(Date.now() - world.clock.time + SECOND);
    await world.start();
    await world.run(23 * HOUR);
    expect(hook.events).toEqual([]);
    await world.run(3 * HOUR);
    expect(hook.events).toEqual(['agent.offline daily']);
  },
);
