import { describe, expect, it } from 'vitest';
import { isPassedOn } from '../../../src/cli/run/child.js';
import { temporaryFolder } from '../../helpers/databases.js';
import { freePort } from '../../helpers/net/ports.js';
import { lacks, requireProgram } from '../../helpers/programs/installed.js';
import { CLI, cli, start } from '../../helpers/programs/processes.js';
import { startWorld } from '../../helpers/world.js';

async function serverDown() {
  return { STILLHERE_PING_URL: `http://127.0.0.1:${await freePort()}/ping/sha_hunter2` };
}

/** In a session of its own, so that it makes no difference whether the tests run in a terminal. */
function run(env: Record<string, string>, ...args: string[]) {
  return start(process.execPath, [CLI, 'run', ...args], env, { detached: true });
}

/** Prints each signal that it gets, and ends with SIGTERM or its input. */
const LISTENER = `
  for (const name of ['SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2']) process.on(name, () => console.log(name));
  process.on('SIGTERM', () => process.exit(7));
  process.stdin.resume();
  console.log('ready');`;

describe('stillhere run', () => {
  it('beats while the command lives, and passes streams, arguments and the exit code through', async () => {
    const world = await startWorld('sqlite');
    const { pingUrl } = await world.api('POST', '/agents', { id: 'a', timeoutSeconds: 0.6 });
    const args = ['sh', '-c', 'cat; echo "$@"; exit 3', 'sh', '--version', '$HOME *'];
    const { child, exited } = run({ STILLHERE_PING_URL: `${pingUrl}\r`, STILLHERE_AGENT_TOKEN: '' }, ...args);
    await expect.poll(() => world.agent('a')).toMatchObject({ state: 'online' });
    await world.pass(100);
    await expect
      .poll(async () => Date.parse((await world.agent('a')).lastSeen))
      .toBeGreaterThanOrEqual(world.clock.time);
    child.stdin.end('in\n');
    expect(await exited).toMatchObject({ code: 3, stdout: 'in\n--version $HOME *\n' });
  });

  it('enrols through the second URL, and beats even for a command that ends at once', async () => {
    const world = await startWorld('sqlite');
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const STILLHERE_URL = `http://127.0.0.1:${await freePort()}, ${world.server.url}`;
    const env = { STILLHERE_URL, STILLHERE_ENROLMENT_KEY: key };
    expect(await cli(env, 'run', '--id', 'b', '--label', 'zone=b', '--', 'true')).toMatchObject({ code: 0 });
    expect(await world.agent('b')).toMatchObject({ labels: { zone: 'b' }, lastSeen: expect.any(String) });
  });

  it.each([
    ['exits with 0', 'exit 0', undefined, []],
    ['is stopped by SIGTERM', 'exec cat', 'SIGTERM', []],
    ['turns SIGINT into 130', 'trap "exit 130" INT; echo; while sleep 0.05; do :; done', 'SIGINT', []],
    ['fails', 'exit 1', undefined, ['w']],
    ["dies of someone else's SIGTERM", 'kill $$', undefined, ['w']],
  ] as const)('says goodbye only for a clean end: the command %s', async (_how, script, signal, left) => {
    const world = await startWorld('sqlite');
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k', ephemeral: true });
    const ids = async () => (await world.list('/agents')).map(({ id }) => id);
    const env = { STILLHERE_URL: world.server.url, STILLHERE_ENROLMENT_KEY: key };
    const { child, exited, printed } = run(env, '--id', 'w', 'sh', '-c', `read go; ${script}`);
    await expect.poll(ids).toEqual(['w']);
    child.stdin.write('\n\n');
    if (signal) await printed('\n').then(() => child.kill(signal));
    await exited;
    expect(await ids()).toEqual(left);
  });

  it('runs the command while the server is down, and passes each signal on', async () => {
    const { child, output, exited } = run(await serverDown(), '--', process.execPath, '-e', LISTENER);
    await expect.poll(() => output.stdout).toBe('ready\n');
    for (const signal of ['SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const) {
      child.kill(signal);
      await expect.poll(() => output.stdout).toContain(signal);
    }
    child.kill('SIGTERM');
    expect(await exited).toMatchObject({
      code: 7,
      stderr: expect.stringMatching(/^stillhere: Heartbeats do not reach (?!.*hunter2).*\n$/),
    });
  });

  it.each([
    ['TERM', { code: null, signal: 'SIGTERM' }],
    ['KILL', { code: null, signal: 'SIGKILL' }],
    ['ABRT', { code: 134, signal: null }],
  ])('ends as a command that SIG%s killed', async (signal, ending) => {
    const { exited } = run(await serverDown(), '--', 'sh', '-c', `ulimit -c 0; kill -${signal} $$`);
    expect(await exited).toMatchObject(ending);
  });

  it.each([
    ['/no/such/command', 127],
    [import.meta.dirname, 126],
    [`${import.meta.filename}/x`, 126],
  ])('sends no heartbeat for a command that cannot start (%#)', async (command, code) => {
    const world = await startWorld('sqlite');
    const { token } = await world.api('POST', '/agents', { id: 'a' });
    const result = await cli({}, 'run', '--url', world.server.url, '--token', token, '--', command);
    expect(result).toMatchObject({ code, stderr: expect.stringContaining(command) });
    expect(await world.agent('a')).toMatchObject({ state: 'new' });
  });

  it.each([
    [{ STILLHERE_TOKEN: 'hunter2' }, 'exactly one of'],
    [{ STILLHERE_AGENT_TOKEN: 'hunter2' }, 'STILLHERE_URL'],
    [{ STILLHERE_PING_URL: 'hunter2' }, 'must end with /ping/'],
    [{ STILLHERE_URL: 'http://127.0.0.1:1', STILLHERE_ENROLMENT_KEY: 'hunter2' }, 'id: is required'],
  ])('refuses bad settings before it starts the command (%#)', async (env, reason) => {
    const result = await cli(env, 'run', '--', 'echo', 'ran');
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining(reason) });
    expect(result.stderr).not.toContain('hunter2');
  });

  it.each(['SIGINT', 'SIGQUIT'] as const)(
    "passes %s on in a terminal's foreground only as process 1",
    (signal) => {
      expect([1, 2].map((pid) => isPassedOn(signal, pid, () => true))).toEqual([true, false]);
    },
  );

  describe.skipIf(lacks('python3'))('with what it shares with the command', () => {
    it('leaves the streams blocking', async () => {
      const script = 'import os; input(); print(os.get_blocking(1), os.get_blocking(2))';
      const { child, output, exited } = run(
        await serverDown(),
        '--',
        requireProgram('python3'),
        '-c',
        script,
      );
      await expect.poll(() => output.stderr).toContain('do not reach');
      child.stdin.end('\n');
      expect(await exited).toMatchObject({ stdout: 'True True\n' });
    });

    it('outlives its terminal when the command is under nohup', async () => {
      const terminal = `
import os, pty, sys
pid, fd = pty.fork()
if pid == 0: os.execv(sys.argv[1], sys.argv[1:])
seen = b''
while b'ready' not in seen: seen += os.read(fd, 1024)
os.close(fd)
print(pid, flush=True)
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))`;
      const world = await startWorld('sqlite');
      const { pingUrl } = await world.api('POST', '/agents', { id: 'a', timeoutSeconds: 0.6 });
      const worker = 'trap "exit 7" TERM; echo ready >/dev/tty; while kill -0 $PPID; do sleep 0.05; done';
      const command = [process.execPath, CLI, 'run', '--', 'nohup', 'sh', '-c', worker];
      const { output, exited } = start(
        requireProgram('python3'),
        ['-c', terminal, ...command],
        { STILLHERE_PING_URL: pingUrl },
        { cwd: temporaryFolder() },
      );
      await expect.poll(() => output.stdout).toMatch(/^\d+\n$/);
      const pid = Number(output.stdout);
      try {
        await world.pass(100);
        await expect
          .poll(async () => Date.parse((await world.agent('a')).lastSeen))
          .toBeGreaterThanOrEqual(world.clock.time);
      } finally {
        process.kill(pid, 'SIGTERM');
      }
      expect(await exited).toMatchObject({ stdout: `${pid}\n7\n` });
    });

    it("lets a terminal's Ctrl-C arrive once", async () => {
      // The wrapper is stopped until the command has had the terminal's signal, so a second cannot merge with it.
      const terminal = `
import os, pty, signal, sys
pid, fd = pty.fork()
if pid == 0: os.execv(sys.argv[1], sys.argv[1:])
seen = b''
def read_until(text):
    global seen
    while text not in seen: seen += os.read(fd, 1024)
read_until(b'ready')
os.kill(pid, signal.SIGSTOP)
os.write(fd, b'\\x03')
read_until(b'SIGINT')
os.kill(pid, signal.SIGCONT)
os.kill(pid, signal.SIGUSR2)
read_until(b'SIGUSR2')
os.kill(pid, signal.SIGTERM)
print(seen.count(b'SIGINT'), os.WEXITSTATUS(os.waitpid(pid, 0)[1]))`;
      const command = [process.execPath, CLI, 'run', '--', process.execPath, '-e', LISTENER];
      const { exited } = start(requireProgram('python3'), ['-c', terminal, ...command], await serverDown());
      expect(await exited).toMatchObject({ stdout: '1 7\n' });
    });
  });
});
