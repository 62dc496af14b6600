import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { startRelay } from '../helpers/agents.js';
import { temporaryFolder } from '../helpers/databases.js';
import { ADMIN_TOKEN } from '../helpers/http.js';
import { freePort } from '../helpers/net/ports.js';
import { lacks, requireProgram } from '../helpers/programs/installed.js';
import { CLI, cli, start } from '../helpers/programs/processes.js';
import { answering, startReceiver } from '../helpers/receiver.js';
import { startWorld } from '../helpers/world.js';

function snippets(language: string, page = 'snippets.md') {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  const blocks = [...text.matchAll(/^```(\w+)\n(.*?)\n```$/gms)].filter((block) => block[1] === language);
  return blocks.map((block) => block[2] ?? '');
}

async function setUp(fields = {}) {
  const world = await startWorld('sqlite');
  const { token, pingUrl } = await world.api('POST', '/agents', { id: 'a', ...fields });
  return { world, token, pingUrl };
}

/** A ping URL that fails until `comeBack` has seen a first try. */
async function serverDown(url: string, token: string) {
  const relay = await startRelay(`http://127.0.0.1:${await freePort()}`);
  async function comeBack() {
    await expect.poll(() => relay.connections).toBeGreaterThan(0);
    relay.to = url;
  }
  return { env: { STILLHERE_PING_URL: `${relay.url}/ping/${token}` }, comeBack };
}

describe.skipIf(lacks('curl'))('curl', () => {
  const [line = ''] = snippets('sh');

  it('is the line that `agents add` prints, and that the systemd job runs', async () => {
    const { server } = await startWorld('sqlite');
    const { stdout } = await cli(
      { STILLHERE_URL: server.url, STILLHERE_TOKEN: ADMIN_TOKEN },
      'agents',
      'add',
      'b',
    );
    const command = /curl .* /.exec(stdout)?.[0];
    expect(line).toBe(`${command}"$STILLHERE_PING_URL"`);
    expect(snippets('ini')[1]).toContain(`${command}\${STILLHERE_PING_URL}`);
  });

  it("retries a proxy's 404, and fails if it lasts", async () => {
    const proxy = await startReceiver();
    proxy.respond = answering(404);
    const { exited } = start('sh', ['-c', `exec ${line} --retry 1 --retry-delay 1`], {
      STILLHERE_PING_URL: proxy.url,
    });
    expect(await exited).toMatchObject({ code: 22, stderr: expect.stringContaining('404') });
    expect(proxy.requests).toHaveLength(2);
  });

  it('retries until the server is back', async () => {
    const { world, token } = await setUp();
    const { env, comeBack } = await serverDown(world.server.url, token);
    const { exited } = start('sh', ['-c', `exec ${line} --retry-delay 1`], env);
    await comeBack();
    expect(await exited).toMatchObject({ code: 0, stdout: 'OK', stderr: expect.stringContaining('curl: (') });
    expect(await world.agent('a')).toMatchObject({ state: 'online' });
  });
});

describe.skipIf(lacks('systemd-analyze', 'curl'))('systemd', () => {
  it.each([0, 1])('has a valid unit whose commands beat (%i)', async (index) => {
    const { world, pingUrl } = await setUp();
    const documented = snippets('ini')[index];
    const unit = documented
      .replace('/usr/local/bin/stillhere', `${process.execPath} ${CLI}`)
      .replace(/\/usr\/local\/bin\/(worker|backup)/, '/bin/true');
    const file = join(temporaryFolder(), 'snippet.service');
    writeFileSync(file, unit);
    const verified = await start(requireProgram('systemd-analyze'), ['verify', file]).exited;
    // An unknown setting is only a warning, which names the file.
    expect(verified).toMatchObject({ code: 0, stderr: expect.not.stringContaining('snippet.service') });
    for (const [, command] of unit.matchAll(/^ExecStart(?:Post)?=-?(.*)$/gm)) {
      const { exited } = start('sh', ['-c', `exec ${command}`], { STILLHERE_PING_URL: pingUrl });
      expect(await exited).toMatchObject({ code: 0, stderr: '' });
    }
    expect((await world.agent('a')).state).not.toBe('new');
  });
});

describe.skipIf(lacks('curl'))('Kubernetes', () => {
  it('has a sidecar that enrols once the application is healthy, and stops on SIGTERM', async () => {
    const { world } = await setUp();
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const application = await startReceiver();
    application.respond = answering(500);
    const [sidecar] = parse(snippets('yaml')[0]).spec.template.spec.initContainers;
    const env = { HEALTH_URL: application.url, STILLHERE_URL: world.server.url, KEY: key, POD: 'worker-0' };
    expect(sidecar.env.map(({ name }) => name)).toEqual(Object.keys(env));

    const [shell, flag, script] = sidecar.command;
    const { child, exited } = start(shell, [flag, script.replace('sleep 10', 'sleep 0.05')], env);
    await expect.poll(() => application.requests.length).toBeGreaterThan(1);
    expect(await world.list('/agents')).toHaveLength(1);
    application.respond = answering(200);
    await expect.poll(() => world.agent('worker-0')).toMatchObject({ state: 'online' });
    child.kill('SIGTERM');
    expect(await exited).toMatchObject({ signal: null });
  });
});

describe.skipIf(lacks('python3'))('Python', () => {
  it('outlasts a server that is down, keeps beating, and lets the process exit', async () => {
    const { world, token } = await setUp({ timeoutSeconds: 0.3 });
    const { env, comeBack } = await serverDown(world.server.url, token);
    const { child, exited } = start(
      requireProgram('python3'),
      ['-c', `${snippets('python')[0]}\ninput()`],
      env,
    );
    await comeBack();
    await expect.poll(() => world.agent('a')).toMatchObject({ state: 'online' });
    await world.pass(100);
    await expect
      .poll(async () => Date.parse((await world.agent('a')).lastSeen))
      .toBeGreaterThanOrEqual(world.clock.time);
    child.stdin.end('\n');
    const { code, stderr } = await exited;
    expect([code, stderr]).toEqual([0, expect.stringContaining('Heartbeat failed')]);
    expect(stderr).not.toContain(token);
  });
});

describe('the SDK', () => {
  it("runs its page's first example", async () => {
    const { world, token } = await setUp();
    const entry = new URL('../../dist/client/index.js', import.meta.url).href;
    const source = snippets('js', 'sdk.md')[0].replace('stillhere/client', entry);
    const env = { STILLHERE_URL: world.server.url, STILLHERE_AGENT_TOKEN: token };
    const { exited } = start(process.execPath, ['--input-type=module', '--eval', source], env);
    expect(await exited).toMatchObject({ code: 0, stderr: '' });
    expect(await world.agent('a')).toMatchObject({ status: 'STOPPED' });
  });
});
