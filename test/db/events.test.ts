import { describe, expect, it, onTestFinished } from 'vitest';
import { createProject, projectIds } from '../../src/agents/projects.js';
import { engineFor, openDatabase } from '../../src/db/open.js';
import { ENGINES, emptyDatabase } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('events after a commit on %s', (engine) => {
  it('come once the change can be read, and never for a transaction that fails', async () => {
    const db = await openDatabase(await engineFor(await emptyDatabase(engine)));
    onTestFinished(() => db.close());
    const seen: Promise<string[]>[] = [];
    db.events.on('deadlinesChanged', () => void seen.push(projectIds(db)));
    const add = (id: string, fails: boolean) =>
      db.write(async (tx) => {
        tx.afterCommit('deadlinesChanged');
        await createProject(tx, { id });
        if (fails) throw new Error('undone');
      });
    await expect(add('lost', true)).rejects.toThrow('undone');
    await add('kept', false);
    expect((await Promise.all(seen)).map((ids) => ids.toSorted())).toEqual([['default', 'kept']]);
  });

  it('carry a failure and a removal to the receiver with no loop waiting for its interval', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const [token] = [await world.liveAgent('job'), await world.liveAgent('other')];
    world.server.startLoops();
    // The clock stands still, so a loop runs again only if something wakes it.
    const events = () => {
      world.clock.advance(0);
      return hook.events;
    };
    expect(events()).toEqual([]);
    await world.run();
    await world.ping(`${token}/fail`);
    await expect.poll(events).toEqual(['agent.offline job']);

    await world.api('POST', '/config?prune=true', { agents: [{ id: 'other' }] });
    // Sweeps are this far apart at least, which is still less than any loop's interval.
    world.clock.advance(100);
    await expect.poll(events).toEqual(['agent.offline job', 'agent.online job']);
  });
});
