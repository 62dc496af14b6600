import { sql } from 'kysely';
import { describe, expect, it, onTestFinished } from 'vitest';
import { storageSettings } from '../../src/cli/settings.js';
import { Database } from '../../src/db/database.js';
import { engineFor } from '../../src/db/open.js';
import { ENGINES } from '../helpers/databases.js';
import type { Environment } from '../helpers/programs/child.js';
import { cli, installation, serve } from '../helpers/programs/processes.js';

/** Connects without migrating. */
async function inspect(env: Environment) {
  const db = new Database(await engineFor(storageSettings(env).databaseUrl));
  onTestFinished(() => db.close());
  return db;
}

describe.each(ENGINES)('starting on %s', (engine) => {
  it('migrates once when replicas start together, after one was killed halfway', async () => {
    const env = await installation(engine);
    const NODE_OPTIONS = `--import=${new URL('die-in-migration.js', import.meta.url).href}`;
    expect(await cli({ ...env, NODE_OPTIONS }, 'serve')).toMatchObject({ signal: 'SIGKILL' });
    const db = await inspect(env);
    expect((await db.engine.tableNames.execute(db.query)).rows).toEqual([]);

    await Promise.all([serve(env), serve(env), serve(env)]);
    expect(await db.query.selectFrom('stillhere_replicas').select('id').execute()).toHaveLength(3);
    expect(await db.query.selectFrom('stillhere_format').selectAll().execute()).toHaveLength(1);
    const started = db.query
      .selectFrom('stillhere_audit')
      .select('seq')
      .where('action', '=', 'audit.started');
    expect(await started.execute()).toEqual([{ seq: 1 }]);
  });

  it('refuses a wrong secret and a newer database with the reason, and changes nothing', async () => {
    const env = await installation(engine, { STILLHERE_SECRET: 'the-secret-it-began-with' });
    await (await serve(env)).end('SIGTERM');
    const db = await inspect(env);
    const state = () =>
      db.query.selectFrom(['stillhere_watch', 'stillhere_audit_head']).selectAll().execute();
    const before = await state();

    const wrong = await cli({ ...env, STILLHERE_SECRET: 'some-other-long-secret' }, 'serve');
    expect(wrong).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^stillhere: .*STILLHERE_SECRET.*\n$/),
    });
    expect(wrong.stderr).not.toContain('some-other-long-secret');

    await db.query.updateTable('stillhere_format').set({ version: sql`version + 1` }).execute();
    expect(await cli(env, 'serve')).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^stillhere: .*newer version of Stillhere.*Upgrade Stillhere\.\n$/),
    });
    expect(await state()).toEqual(before);
  });
});
