import { describe, expect, it } from 'vitest';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { live } from '../helpers/people.js';
import { answering } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('a message that could be stuck, on %s', (engine) => {
  it('is halved if it is too large, even though an earlier try had no clear answer', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    hook.respond = answering(504);
    await world.liveFleet('w', 2);
    await world.run(91 * SECOND);
    hook.respond = ({ json }, response) =>
      response.writeHead(json.data.episodes.length > 1 ? 413 : 200).end();
    await live(world, 5);
    expect(hook.events).toEqual(['agent.offline w-0', 'agent.offline w-1']);
  });
});
