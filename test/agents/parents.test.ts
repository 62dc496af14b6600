import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { lockProject } from '../../src/agents/projects.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('parents on %s', (engine) => {
  it('are judged as a whole file leaves them, not as they stand halfway through it', async () => {
    const world = await startWorld(engine);
    const chain = Array.from({ length: 33 }, (_value, at) => ({
      id: `a${at}`,
      parent: at === 0 ? null : `a${at - 1}`,
    }));
    await world.api('POST', '/config', { agents: chain });
    await world.api('POST', '/config', { agents: [{ id: 'child', parent: 'a32' }, { id: 'a32' }] });
    expect([(await world.agent('child')).parent, (await world.agent('a32')).parent]).toEqual(['a32', null]);
  });
});

describe.skipIf(!ENGINES.includes('postgres'))(
  'a change of an agent while a file is being applied on postgres',
  () => {
    async function startFamily() {
      const world = await startWorld('postgres');
      for (const id of ['one', 'other']) await world.api('POST', '/agents', { id });
      await world.api('POST', '/agents', { id: 'child', parent: 'one' });
      return world;
    }

    it('does not wait for the file if the parent stays the same', async () => {
      const world = await startFamily();
      await world.db.write(async (tx) => {
        await lockProject(tx, 'default');
        expect(await world.api('PATCH', '/agents/child', { parent: 'one', name: 'Child' })).toMatchObject({
          name: 'Child',
        });
      });
    });

    it('holds nothing that the file needs while it waits to change the parent', async () => {
      const world = await startFamily();
      const waiting = sql<{
        pid: number;
      }>`select pid from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`;
      const { changed } = await world.db.write(async (tx) => {
        await lockProject(tx, 'default');
        const patch = world.api('PATCH', '/agents/child', { parent: 'other', postOnly: true });
        await expect.poll(async () => (await waiting.execute(world.db.query)).rows).toHaveLength(1);
        const version = tx.query.selectFrom('stillhere_credential_version').selectAll();
        expect(await version.modifyEnd(tx.engine.lockFreeRows).execute()).toHaveLength(1);
        return { changed: patch };
      });
      expect(await changed).toMatchObject({ parent: 'other', postOnly: true });
    });
  },
);
