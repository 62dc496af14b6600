import { describe, expect, it } from 'vitest';
import { SECOND } from '../../src/support/time.js';
import { ENGINES } from '../helpers/databases.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

describe.each(ENGINES)('a webhook with a notice open, on %s', (engine) => {
  it.each(['was removed', 'now sends elsewhere'])('is told that it is closed if it %s', async (what) => {
    const world = await startWorld(engine);
    const hook = await world.webhook();
    const broken = await world.webhook('gone');
    broken.respond = answering(410);
    await world.ping(`${await world.liveAgent('job')}/fail`);
    await world.run(SECOND);
    await world.run(SECOND);

    const path = `/channels/${hook.channelId}`;
    if (what === 'was removed') await world.api('DELETE', path);
    else await world.api('PATCH', path, { config: { url: (await startReceiver()).url } });
    await world.run(SECOND);

    expect(hook.accepted.map(({ json }) => json)).toMatchObject([
      { type: 'agent.offline' },
      { type: 'channel.broken' },
      { type: 'channel.closed', data: { episodes: [{ agentId: 'job' }] } },
      {
        type: 'channel.closed',
        data: {
          episodes: [],
          title: `The channel ops ${what}`,
          text: expect.stringContaining('No more will be said here of: The channel gone is broken.'),
        },
      },
    ]);
  });
});
