import { describe, expect, it } from 'vitest';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { live, pager } from '../helpers/people.js';
import { answering } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('a reminder that waits for its turn, on %s', (engine) => {
  it('is dropped when one of the agents that it calls down comes back', async () => {
    const world = await startWorld(engine);
    const paged = await pager(world, 'pager', { remindSeconds: 60 });
    const beat = await world.liveFleet('w', 2);
    const job = await world.liveAgent('job', { timeoutSeconds: 3600 });
    await world.run(91 * SECOND);
    paged.respond = answering(503);
    await world.ping(`${job}/fail`);
    await world.run(61 * SECOND);
    await beat(1);
    paged.respond = answering(202);
    await live(world, 10);
    await world.run(55 * SECOND);
    const reminders = paged.titles().filter((title) => /^Reminder: .* still down/.test(title));
    expect(reminders).toEqual([expect.stringContaining('w-0 is still down')]);
  });

  it('is dropped when the trouble that it names turns into a failure', async () => {
    const world = await startWorld(engine);
    const paged = await pager(world, 'pager', { remindSeconds: 60 });
    const token = await world.liveAgent('a');
    const job = await world.liveAgent('job', { timeoutSeconds: 3600 });
    await world.run(91 * SECOND);
    paged.respond = answering(503);
    await world.ping(`${job}/fail`);
    await world.run(61 * SECOND);
    await world.ping(`${token}/3`);
    paged.respond = answering(202);
    await live(world, 10);
    expect(paged.titles().filter((title) => /\ba (is|failed)/.test(title))).toEqual([
      'a is down',
      'a failed',
    ]);
  });
});
