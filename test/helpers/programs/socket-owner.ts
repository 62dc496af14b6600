import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { CLI, type Environment, launch } from './child.js';
import { requireProgram } from './installed.js';

/** It is in Python because Node cannot listen on a socket without also accepting from it. */
const OWNER = `
import json, os, socket, subprocess, sys
owned = socket.create_server(("127.0.0.1", 0), backlog=4096)
assert owned.fileno() == 3
print(owned.getsockname()[1], flush=True)
server = None
for line in sys.stdin:
    if line == "stop\\n":
        server.terminate()
        print(server.wait(), flush=True)
    else:
        command = ["sh", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@"', "sh", *sys.argv[1:]]
        env = {**os.environ, **json.loads(line)}
        server = subprocess.Popen(command, env=env, pass_fds=[3], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        print(server.stdout.readline(), flush=True)
if server:
    server.kill()
`;

/** Does what systemd does for a socket unit: keeps a port open, and passes it to one server after another. */
export async function startSocketOwner(env: Environment) {
  const args = ['-c', OWNER, process.execPath, CLI, 'serve'];
  const { child, output, exited } = launch(requireProgram('python3'), args, env);
  onTestFinished(async () => {
    child.stdin.end();
    await exited;
  });
  const lines = createInterface(child.stdout);
  const nextLine = async () => String((await once(lines, 'line'))[0]);
  const ask = (line: string) => {
    child.stdin.write(`${line}\n`);
    return nextLine();
  };
  return {
    url: `http://127.0.0.1:${await nextLine()}`,
    output,
    /** Resolves once the server has started, or failed to. */
    start: (settings: Environment = {}) => ask(JSON.stringify(settings)),
    /** Sends SIGTERM, and gives the exit code. */
    stop: async () => Number(await ask('stop')),
  };
}
