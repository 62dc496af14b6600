import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';
import { Scenario } from './scenario.js';

/** Each step is several times slower there, so it plays only some, which between them use most kinds of query. */
const ON_POSTGRES = [
  'zone',
  'gateway',
  'silenced-zone',
  'burst-of-failures',
  'pool-forgets-its-dead',
  'silenced-children',
  'flapping',
].map((name) => `${name}.txt`);

// After a change of wording, `npx vitest run test/paging/scenarios -u` rewrites the files. Read the difference.
describe.each(ENGINES)('scenarios on %s', (engine) => {
  it.each(engine === 'sqlite' ? readdirSync('test/paging/scenarios') : ON_POSTGRES)('%s', async (name) => {
    const world = await startWorld(engine);
    const played = await new Scenario(world).play(readFileSync(`test/paging/scenarios/${name}`, 'utf8'));
    await expect(played).toMatchFileSnapshot(`scenarios/${name}`);
    expect(world.logged.filter(([details]) => Object.hasOwn(Object(details), 'err'))).toEqual([]);
    expect(await world.list('/deliveries?status=pending')).toEqual([]);
  });
});
