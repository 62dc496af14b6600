import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { startRelay } from '../helpers/agents.js';
import { temporaryFolder } from '../helpers/databases.js';
import { freePort } from '../helpers/net/ports.js';
import { start } from '../helpers/programs/processes.js';
import { startWorld } from '../helpers/world.js';

const CLIENT = new URL('../../dist/client/', import.meta.url);

/** A host with no work of its own once its standard input ends. */
function host(script: string, env: Record<string, string>) {
  const source = `import { connect } from '${CLIENT.href}index.js';
    const { URL: url, TOKEN: token } = process.env;
    ${script}`;
  return start(process.execPath, ['--input-type=module', '--eval', source], env);
}

async function setUp() {
  const world = await startWorld('sqlite');
  const { token } = await world.api('POST', '/agents', { id: 'a' });
  return { world, env: { URL: world.server.url, TOKEN: token } };
}

describe('the SDK in a process of its own', () => {
  it('lets the process exit while connected, and installs no handlers', async () => {
    const { world, env } = await setUp();
    const { child, exited } = host(
      `process.stdin.resume().on('end', () => console.log(process.eventNames().filter((name) => !before.includes(name))));
       const before = process.eventNames();
       await connect({ url, token, status: 'STARTING' });`,
      env,
    );
    await expect.poll(() => world.agent('a')).toMatchObject({ status: 'STARTING' });
    child.stdin.end();
    expect(await exited).toMatchObject({ code: 0, stdout: '[]\n', stderr: '' });
  });

  it('lets the process exit while it awaits an answer', async () => {
    const { env } = await setUp();
    const hole = await startRelay(env.URL, true);
    // No deadline ever comes on this clock, so a socket that held the process would hold it for good.
    const { child, exited } = host(
      `process.stdin.resume();
       connect({ url, token, clock: { now: () => 0, after: () => () => {} } });`,
      { ...env, URL: hole.url.replace('127.0.0.1', 'localhost') },
    );
    await expect.poll(() => hole.swallowed).toBe(1);
    child.stdin.end();
    expect(await exited).toMatchObject({ code: 0, stderr: '' });
  });

  it('warns once while the server is down, and lets the process exit', async () => {
    const URL = `http://127.0.0.1:${await freePort()}`;
    const { child, output, exited } = host('process.stdin.resume(); connect({ url, token });', {
      URL,
      TOKEN: 'sha_x',
    });
    await expect.poll(() => output.stderr).toMatch(/^stillhere: Heartbeats do not reach .*ECONNREFUSED.*\n$/);
    child.stdin.end();
    expect(await exited).toMatchObject({ code: 0 });
  });

  it('finishes a close that is the last thing awaited', async () => {
    const { world, env } = await setUp();
    const script = `const agent = connect({ url, token });
      agent.setStatus('STOPPED');
      await agent.close();
      console.log('closed');`;
    expect(await host(script, env).exited).toMatchObject({ code: 0, stdout: 'closed\n' });
    expect(await world.agent('a')).toMatchObject({ status: 'STOPPED' });
  });

  it('can be required, and has types that take undefined but no health check that gives nothing', async () => {
    const folder = temporaryFolder();
    mkdirSync(join(folder, 'node_modules'));
    const root = fileURLToPath(new URL('../..', import.meta.url));
    symlinkSync(root, join(folder, 'node_modules/stillhere'));
    writeFileSync(
      join(folder, 'host.cts'),
      `import client = require('stillhere/client');
       declare const unset: Record<keyof client.ConnectOptions, undefined>;
       export const calls = [() => client.connect(unset), () => client.connect({ health() {} })];`,
    );
    const flags = ['--module', 'nodenext', '--strict', '--exactOptionalPropertyTypes', '--noEmit'];
    const inFolder = (program: string, ...args: string[]) => start(program, args, {}, { cwd: folder }).exited;
    const { stdout } = await inFolder(join(root, 'node_modules/.bin/tsc'), ...flags, 'host.cts');
    expect(stdout.match(/^\S.*/gm)).toEqual([expect.stringContaining("Type '() => void' is not assignable")]);
    const script = "typeof require('stillhere/client').connect + typeof require('stillhere').openDirectory";
    expect(await inFolder(process.execPath, '-p', script)).toMatchObject({ stdout: 'functionfunction\n' });
  });

  it('loads nothing but its own folder, ws and Node', () => {
    const files = new Set([new URL('index.js', CLIENT).href]);
    const outside = new Set<string>();
    for (const file of files) {
      for (const [, name = ''] of readFileSync(new URL(file), 'utf8').matchAll(
        /\b(?:from|import)[ (]['"](.+?)['"]/g,
      )) {
        if (name.startsWith('./')) files.add(new URL(name, file).href);
        else if (!name.startsWith('node:')) outside.add(name);
      }
    }
    expect([...outside]).toEqual(['ws']);
  });
});
