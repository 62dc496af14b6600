import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { Pool } from 'pg';
import { describe, expect, it, onTestFinished } from 'vitest';
import { engineFor } from '../../src/db/open.js';
import { openDirectory } from '../../src/index.js';
import { openDirectoryWith } from '../../src/library/open-directory.js';
import { HOUR, SECOND } from '../../src/support/time.js';
import { ENGINES, emptyDatabase, temporaryFolder } from '../helpers/databases.js';
import { runSql } from '../helpers/programs/postgres.js';
import { start } from '../helpers/programs/processes.js';
import { startWorld } from '../helpers/world.js';

/** Runs a program that depends on the built package, and gives what it printed. */
async function application(source: string) {
  const cwd = temporaryFolder();
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(process.cwd(), `${cwd}/node_modules/stillhere`);
  const { code, stdout, stderr } = await start(
    process.execPath,
    ['--input-type=module', '-e', source],
    {},
    { cwd },
  ).exited;
  expect([code, stderr]).toEqual([0, '']);
  return stdout.trim();
}

describe.each(ENGINES)('a shared database on %s', (engine) => {
  it("shows each process the others' heartbeats, though their clocks differ by hours", async () => {
    const url = await emptyDatabase(engine);
    const onHost = (skewMs: number, work: string) =>
      application(`
        const RealDate = Date;
        globalThis.Date = class extends RealDate {
          constructor(time = Date.now()) { super(time); }
          static now() { return RealDate.now() + ${skewMs}; }
        };
        const directory = await (await import('stillhere')).openDirectory({ url: ${JSON.stringify(url)} });
        ${work}`);
    const directory = await openDirectory({ url });
    onTestFinished(() => directory.close());
    await directory.registry.register({ id: 'a' });
    const registered = await directory.discovery.findById('a');

    await onHost(-5 * HOUR, `await directory.presence().heartbeat('a');`);
    expect(Number((await directory.discovery.findById('a'))?.lastSeen)).toBeGreaterThan(
      Number(registered?.lastSeen),
    );
    expect(await onHost(5 * HOUR, `console.log(await directory.presence().getStatus('a'));`)).toBe('RUNNING');
  });

  it('has a server page for, and recover, an agent that beats only through the library', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const connect = async (source) => world.clock.drive(await engineFor(source));
    const directory = await openDirectoryWith(connect, { url: world.databaseUrl });
    onTestFinished(() => directory.close());
    await directory.registry.register({ id: 'a' });
    await directory.registry.register({ id: 'a' });
    await world.run(HOUR);
    expect(await world.agent('a')).toMatchObject({ state: 'new' });

    for (const comeBack of [
      () => directory.presence().heartbeat('a'),
      () => directory.registry.unregister('a'),
    ]) {
      await directory.presence().heartbeat('a');
      await world.run(91 * SECOND);
      await comeBack();
      await world.run();
    }
    expect(hook.events).toEqual(['agent.offline a', 'agent.online a', 'agent.offline a', 'agent.online a']);
    expect((await world.list('/episodes')).map((episode) => episode.endReason)).toEqual([
      'unregistered',
      'heartbeat',
    ]);
  });

  it('keeps projects apart', async () => {
    const url = await emptyDatabase(engine);
    const [ours, theirs] = await Promise.all([
      openDirectory({ url }),
      openDirectory({ url, project: 'other' }),
    ]);
    await theirs.registry.register({ id: 'a' });
    expect([await ours.presence().getStatus('a'), await theirs.presence().getStatus('a')]).toEqual([
      'UNKNOWN',
      'RUNNING',
    ]);
    await Promise.all([ours.close(), theirs.close()]);
  });
});

describe.skipIf(!ENGINES.includes('postgres'))("an application's own PostgreSQL", () => {
  it('borrows its pool, and leaves it open and unchanged', async () => {
    const pool = new Pool({ connectionString: await emptyDatabase('postgres'), max: 1 });
    onTestFinished(() => pool.end());
    const directory = await openDirectory({ pool });
    await directory.registry.register({ id: 'a' });
    await directory.presence().heartbeat('a');
    await directory.close();
    expect((await pool.query('select count(*) from agents')).rows).toEqual([{ count: '1' }]);
  });

  it('names a table of its own that is in the way, and works in another schema', async () => {
    const url = await emptyDatabase('postgres');
    await runSql(url, 'create table agents (mine text); create schema stillhere');
    await expect(openDirectory({ url })).rejects.toThrow(/table "agents" that is not Stillhere's/);
    const directory = await openDirectory({ url: `${url}?options=-csearch_path%3Dstillhere` });
    await directory.registry.register({ id: 'a' });
    await directory.close();
    expect(await runSql(url, 'select id from stillhere.agents')).toEqual([{ id: 'a' }]);
  });
});

it('starts nothing and loads no server or driver when imported', async () => {
  const loaded = await application(`
    import { createRequire } from 'node:module';
    import { openDirectory } from 'stillhere';
    const report = () => console.log(Object.keys(createRequire(process.cwd() + '/').cache).join(), process.getActiveResourcesInfo().join());
    report();
    await openDirectory({ url: 'memory:' });
    report();`);
  const [imported, opened] = loaded.split('\n');
  expect(imported).not.toContain('better-sqlite3');
  expect(opened).toContain('better-sqlite3');
  expect(loaded).not.toMatch(/node_modules\/(fastify|ws|pg|pino|undici)\/|Timeout|TCP/);
});

it("runs the manual's example, and a driver that is left running lets the process end", async () => {
  const [, example] = /```js\n(.*?)```/s.exec(readFileSync('docs/library.md', 'utf8')) ?? [];
  expect(await application(example)).toBe('RUNNING');
  expect(await application(example.replace(/await (driver\.stop|directory\.close)\(\);/g, ''))).toBe(
    'RUNNING',
  );
});
