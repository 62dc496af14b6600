import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { emptyDatabase } from '../helpers/databases.js';
import { lacks } from '../helpers/programs/installed.js';
import { cli, installation, serve, start } from '../helpers/programs/processes.js';
import { startMailpit } from '../helpers/programs/services.js';
import { startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

const DISTANT = {
  NODE_OPTIONS: `--import=${fileURLToPath(new URL('../helpers/net/distant-host.js', import.meta.url))}`,
};

const distant = (url: string) => url.replace('127.0.0.1', 'distant.test');

/** Runs a module in a process of its own, as an application that has left Node's defaults alone. */
function runModule(source: string) {
  return start(process.execPath, ['--input-type=module', '--eval', source], DISTANT).exited;
}

it.skipIf(lacks('mailpit'))(
  'reaches a webhook and a mail server whose handshakes are slow, and greets by a real name',
  async () => {
    const [hook, mailpit] = [await startReceiver(), await startMailpit()];
    const env = await installation('sqlite', {
      ...DISTANT,
      STILLHERE_PUBLIC_URL: 'https://watch.example.test',
    });
    await serve(env);
    const mail = Object.entries({ ...mailpit.config, host: 'distant.test' }).flatMap((pair) => [
      '--set',
      pair.join('='),
    ]);
    await cli(env, 'channels', 'add', 'hook', '--url', distant(hook.url));
    await cli(env, 'channels', 'add', 'mail', '--type', 'email', ...mail);
    for (const name of ['hook', 'mail'])
      expect(await cli(env, 'channels', 'test', name)).toMatchObject({ code: 0 });
    expect(hook.accepted).toHaveLength(1);
    expect((await mailpit.mails())[0].headers.Received[0]).toMatch(/^from watch\.example\.test /);
  },
);

it('reaches such a server from the SDK', async () => {
  const world = await startWorld('sqlite');
  const { token } = await world.api('POST', '/agents', { id: 'a', ephemeral: true });
  const options = JSON.stringify({ url: distant(world.server.url), token });
  const agent = runModule(`import { connect } from 'stillhere/client';
    const agent = connect(${options});
    setTimeout(() => agent.goodbye(), 1000);`);
  expect([await agent, await world.list('/agents')]).toMatchObject([{ code: 0, stderr: '' }, []]);
});

it.skipIf(lacks('initdb'))('reaches such a database from the library', async () => {
  const url = distant(await emptyDatabase('postgres'));
  const result = await runModule(`import { openDirectory } from 'stillhere';
    await (await openDirectory({ url: '${url}' })).close();`);
  expect(result).toMatchObject({ code: 0, stderr: '' });
});
