import { describe, expect, it, vi } from 'vitest';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('a passing database error on %s', (engine) => {
  it('does not leave a storm to be routed one agent at a time', async () => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    await world.liveFleet('w', 40);
    await world.pass(91 * SECOND);
    await world.replica.sweep();
    const write = vi.spyOn(world.db, 'write').mockRejectedValueOnce(new Error('The connection was cut.'));
    await world.replica.route();
    expect(write).toHaveBeenCalledTimes(3);
    await world.replica.deliver();
    expect(new Set(hook.events).size).toBe(40);
  });
});
