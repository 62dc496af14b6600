import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { lastingPort } from '../net/lasting-port.js';
import { launch } from './child.js';
import { requireProgram } from './installed.js';
import { UNPRIVILEGED } from './postgres.js';

/**
 * PgBouncer in transaction mode. It has fewer connections than its clients do, hands them out in
 * turn and wipes each after every transaction, so anything that relies on a session fails.
 */
export async function startPgBouncer(postgresPort: number) {
  const program = requireProgram('pgbouncer');
  const port = await lastingPort();
  const folder = mkdtempSync(join(tmpdir(), 'stillhere-pgbouncer-'));
  const file = join(folder, 'pgbouncer.ini');
  writeFileSync(
    file,
    `[databases]
* = host=127.0.0.1 port=${postgresPort} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
server_round_robin = 1
server_reset_query_always = 1
server_login_retry = 1
`,
  );
  chmodSync(folder, 0o755);
  chmodSync(file, 0o644);
  const bouncer = launch(program, [file], {}, UNPRIVILEGED);
  await bouncer.printed('process up').finally(() => rmSync(folder, { recursive: true }));
  return { port, close: () => bouncer.end() };
}
