import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../src/support/time.js';
import { asAdmin } from '../helpers/dashboard.js';
import { lacks } from '../helpers/programs/installed.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

test.skipIf(lacks('chromium'))(
  "shows an unconfirmed outage, a rule's failing webhook and a watch that is behind",
  async () => {
    const [world, hook] = [await startWorld('sqlite'), await startReceiver()];
    hook.respond = answering(503);
    const actions = [{ type: 'webhook', url: hook.url }];
    await world.api('POST', '/rules', { name: 'rerun', trigger: 'worker.offline', actions, dryRun: false });
    await world.liveAgent('backup', { schedule: { cron: '0 * * * *' }, graceSeconds: 60 });
    await world.run(59 * MINUTE + 50 * SECOND);
    await world.restart(20 * SECOND);
    await world.run(2 * MINUTE);
    for (let second = 0; second < 12; second++) {
      world.clock.advance(1001);
      await world.replica.watch.keepTime();
    }
    await world.replica.watch.advance();
    const [incident] = await world.list('/incidents');
    const user = await asAdmin(world, `/incidents/${incident.id}`);
    await user.sees('watched time has fallen 12 s behind');
    await user.sees('Unconfirmed: its ping may have been lost');
    await user.open('Rules');
    await user.sees(/Its webhook is failing: HTTP 503.*backup Retrying: HTTP 503/);
    expect(await user.faults()).toEqual([]);
  },
);
