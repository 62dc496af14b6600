import { describe, expect, it, vi } from 'vitest';
import { startRelay } from '../../helpers/agents.js';
import { freePort } from '../../helpers/net/ports.js';
import { CLI, cli, start } from '../../helpers/programs/processes.js';
import { startWorld } from '../../helpers/world.js';

const JOB = [CLI, 'run', '--job'];

async function setUp() {
  const world = await startWorld('sqlite');
  const { token, pingUrl } = await world.api('POST', '/agents', { id: 'a', timeoutSeconds: 86_400 });
  const events = async () => (await world.api('GET', '/agents/a/events')).items.toReversed();
  return { world, token, events, env: { STILLHERE_PING_URL: pingUrl } };
}

function job(env: Record<string, string>, ...args: string[]) {
  return start(process.execPath, [...JOB, ...args], env, { detached: true });
}

/** Runs a script as a job inside a shell's command line, where it is `"$@"`. */
function inShell(env: Record<string, string>, line: string, script: string) {
  return start('sh', ['-c', line, 'sh', process.execPath, ...JOB, 'sh', '-c', script], env).exited;
}

async function serverDown(token: string) {
  const relay = await startRelay(`http://127.0.0.1:${await freePort()}`);
  return { relay, env: { STILLHERE_PING_URL: `${relay.url}/ping/${token}` } };
}

describe('stillhere run --job', () => {
  it('reports a failure and then a success, and passes the streams and the code through', async () => {
    const { world, env, events } = await setUp();
    const failing = job(env, 'sh', '-c', 'cat >/dev/stdout; read more; echo oops >/dev/stderr; exit 3');
    failing.child.stdin.write('in\n');
    await failing.printed('in\n');
    failing.child.stdin.end();
    expect(await failing.exited).toMatchObject({ code: 3, stdout: 'in\n', stderr: 'oops\n' });
    expect((await world.agent('a')).episode).not.toBeNull();
    expect(await job(env, 'true').exited).toMatchObject({ code: 0, stdout: '', stderr: '' });
    expect(await events()).toMatchObject([
      { kind: 'start' },
      { kind: 'failure', exitCode: 3, output: 'in\noops\n', durationSeconds: 0 },
      { kind: 'start' },
      { kind: 'success', exitCode: 0, durationSeconds: 0 },
    ]);
    await world.run();
    expect((await world.agent('a')).episode).toBeNull();
  });

  it('passes 7 MB on whole and in order after 2>&1, and reports its tail', async () => {
    const { env, events } = await setUp();
    const script = 'seq 1000000; for n in $(seq 100); do echo out; echo error >&2; done';
    const whole = `${Array.from({ length: 1e6 }, (_value, at) => at + 1).join('\n')}\n${'out\nerror\n'.repeat(100)}`;
    const { stdout } = await inShell(env, '"$@" 2>&1 | cat', script);
    expect(stdout === whole).toBe(true);
    expect((await events())[1].output).toBe(whole.slice(-10_000));
  });

  it('reports while its reader is stalled, and loses none of the output', async () => {
    const { env, events } = await setUp();
    const line = 'exec 3<&0; "$@" | { read go <&3; wc -c; }';
    const command = [process.execPath, ...JOB, 'head', '-c', '100000', '/dev/zero'];
    const { child, exited } = start('sh', ['-c', line, 'sh', ...command], env);
    await expect.poll(events).toHaveLength(2);
    child.stdin.end('\n');
    expect(Number((await exited).stdout)).toBe(100_000);
  });

  it('lets the command find out that its reader has gone', async () => {
    const { env, events } = await setUp();
    expect(await inShell(env, '"$@" | head -1', 'exec yes')).toMatchObject({ stdout: 'y\n', stderr: '' });
    expect((await events())[1]).toMatchObject({ kind: 'failure', exitCode: 141 });
  });

  it('passes a signal on, reports the death as a failure, and dies of it too', async () => {
    const { env, events } = await setUp();
    const { printed, end } = job(env, 'sh', '-c', 'echo ready; exec cat');
    await printed('ready');
    expect(await end('SIGTERM')).toMatchObject({ signal: 'SIGTERM' });
    expect((await events())[1]).toMatchObject({ kind: 'failure', exitCode: 143 });
  });

  it('reports a command that cannot start', async () => {
    const { env, events } = await setUp();
    expect(await job(env, '/no/such').exited).toMatchObject({ code: 127 });
    expect(await events()).toMatchObject([
      { kind: 'failure', exitCode: 127, output: '/no/such: command not found' },
    ]);
  });

  it('ends before a background process, whose output still gets through', async () => {
    const { env, events } = await setUp();
    const script = 'exec 3<&0; { read go <&3; echo later; } & echo first';
    const line = '"$@"; echo ended $?; read stay <&4';
    const command = [process.execPath, ...JOB, 'sh', '-c', script];
    // The outer shell stays, since Node closes a child's input when it exits.
    const stdio = ['pipe', 'pipe', 'pipe', 'ignore', 'pipe'];
    const { child, printed, output } = start('sh', ['-c', line, 'sh', ...command], env, { stdio });
    await printed('ended');
    expect((await events())[1]).toMatchObject({ kind: 'success', output: 'first\n' });
    child.stdin.end('\n');
    await expect.poll(() => output.stdout).toBe('first\nended 0\nlater\n');
  });

  it('enrols through the second URL, and needs no temporary folder', async () => {
    const world = await startWorld('sqlite');
    const { key } = await world.api('POST', '/enrolment-keys', { name: 'k' });
    const STILLHERE_URL = `http://127.0.0.1:${await freePort()},${world.server.url}`;
    const env = { STILLHERE_URL, STILLHERE_ENROLMENT_KEY: key, TMPDIR: '/no/such' };
    expect(await job(env, '--id', 'b', 'echo', 'hi').exited).toMatchObject({
      code: 0,
      stdout: 'hi\n',
      stderr: '',
    });
    expect(await world.list('/agents/b/events')).toMatchObject([{ output: 'hi\n' }, { kind: 'start' }]);
  });

  it('holds the result back until a slow start is stored', async () => {
    const { world, env, events } = await setUp();
    const { ingest } = world.replica;
    const receive = ingest.receive.bind(ingest);
    vi.spyOn(ingest, 'receive').mockImplementationOnce(async (...ping) => {
      await running.printed('done');
      // Time enough for a result that did not wait to overtake it.
      for (let turn = 0; turn < 50; turn++) await events();
      return receive(...ping);
    });
    const running = job(env, 'echo', 'done');
    await running.exited;
    expect(await events()).toMatchObject([{ kind: 'start' }, { kind: 'success' }]);
  });

  it('runs while the server is down, and gets the result through later with no start behind it', async () => {
    const { world, token, events } = await setUp();
    const { relay, env } = await serverDown(token);
    const { printed, output, exited } = job(env, 'echo', 'ran');
    await printed('Still trying');
    await expect.poll(() => output.stdout).toBe('ran\n');
    relay.to = world.server.url;
    expect(await exited).toMatchObject({ code: 0 });
    expect(await events()).toMatchObject([{ kind: 'success', output: 'ran\n' }]);
  });

  it('gives up after --retry-for, on SIGTERM or when refused, and keeps the exit code', async () => {
    const { env } = await serverDown('sha_hunter2');
    const { server } = await startWorld('sqlite');
    const command = ['sh', '-c', 'exit 4'];
    const stopped = job(env, ...command);
    const results = await Promise.all([
      job(env, '--retry-for', '0.2s', ...command).exited,
      stopped.printed('Still trying').then(() => stopped.end('SIGTERM')),
      job({ STILLHERE_PING_URL: `${server.url}/ping/sha_hunter2` }, ...command).exited,
    ]);
    for (const result of results) {
      expect(result).toMatchObject({ code: 4, stderr: expect.stringContaining('was not stored') });
      expect(result.stderr).not.toContain('hunter2');
    }
  });

  it('refuses --retry-for without --job before it starts the command', async () => {
    const result = await cli((await serverDown('sha_x')).env, 'run', '--retry-for', '1m', 'echo', 'ran');
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('goes with --job') });
  });

  it.each([
    [{}, 'Set exactly one of STILLHERE_PING_URL'],
    [{ STILLHERE_PING_URL: 'hunter2' }, 'must end with /ping/<token>'],
    [{ STILLHERE_PING_URL_FILE: '/no/such/file' }, 'STILLHERE_PING_URL_FILE: must be the path of a file'],
    [{ STILLHERE_PINGURL: 'hunter2' }, 'Did you mean STILLHERE_PING_URL?'],
  ])('runs the command although it has the settings %j, and says what is wrong', async (env, reason) => {
    const result = await cli(env, 'run', '--job', 'sh', '-c', 'echo ran; exit 3');
    expect(result).toMatchObject({ code: 3, stdout: 'ran\n', stderr: expect.stringContaining(reason) });
    expect(result.stderr).not.toContain('hunter2');
  });

  it.each([
    ['--verbose'],
    ['--timeout', '5m'],
    ['--pingurl', 'http://127.0.0.1/ping/x'],
    ['--retry-for', 'soon'],
    ['--id', 'a', '--id', 'b'],
  ])('runs the command in spite of the wrong option %s', async (...options) => {
    const ran = await job({}, ...options, '--', 'sh', '-c', 'echo ran; exit 3').exited;
    expect(ran).toMatchObject({ code: 3, stdout: 'ran\n' });
    expect(ran.stderr).toMatch(new RegExp(`${options[0]}[^]*not reported`));
  });

  it('runs nothing if a wrong option leaves it unclear where the command starts', async () => {
    const refused = await job({}, '--verbose', 'ssh', '--', 'echo', 'ran').exited;
    expect(refused).toMatchObject({ code: 1, stdout: '' });
  });

  it("takes a key's ping URL, and times the run itself", async () => {
    const world = await startWorld('sqlite');
    const { id, key } = await world.api('POST', '/enrolment-keys', { name: 'scripts' });
    await world.api('POST', '/agents', { id: 'db/backup', enrolmentKeyId: id, minRunSeconds: 600 });
    await world.restart(60_000);
    await cli({ STILLHERE_PING_URL: `${world.server.url}/ping/${key}/db%2Fbackup/` }, 'run', '--job', 'true');
    expect((await world.agent('db/backup')).episode.detail).toContain('less than its minimum run time');
  });
});
