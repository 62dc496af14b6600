import { describe, expect, it } from 'vitest';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)("a webhook's backlog on %s", (engine) => {
  it('delays no live page by more than one send, when ends and pages alternate in it', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const tokens: string[][] = [];
    for (const index of [0, 1, 2, 3])
      tokens.push([await world.liveAgent(`old-${index}`), await world.liveAgent(`new-${index}`)]);
    for (const [old] of tokens) await world.ping(`${old}/fail`);
    await world.run(SECOND);
    const before = hook.accepted.length;

    for (const [old, fresh] of tokens) {
      await world.ping(old);
      await world.replica.sweep();
      await world.ping(`${fresh}/fail`);
      await world.replica.route();
    }
    await world.run(SECOND);

    const types = hook.accepted.slice(before).map(({ json }) => json.type);
    const ahead = types
      .slice(0, types.lastIndexOf('agent.offline'))
      .filter((type) => type === 'agent.online');
    expect(ahead.length).toBeLessThanOrEqual(1);
    expect(hook.events).toHaveLength(12);
  });
});
