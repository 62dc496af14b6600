import { execFile } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Client } from 'pg';
import { lastingPort } from '../net/lasting-port.js';
import { requireProgram } from './installed.js';

const NOBODY = 65_534;

/** PostgreSQL and PgBouncer refuse to run as root. */
export const UNPRIVILEGED = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;

/** A throwaway server on loopback. `settings` are its `-c` options. */
export async function startPostgres(settings = ['fsync=off']) {
  const bin = dirname(realpathSync(requireProgram('initdb')));
  const folder = mkdtempSync(join(tmpdir(), 'stillhere-postgres-'));
  if (UNPRIVILEGED) chownSync(folder, NOBODY, NOBODY);
  const run = (program: string, ...args: string[]) =>
    promisify(execFile)(join(bin, program), ['-D', join(folder, 'data'), ...args], {
      ...UNPRIVILEGED,
      cwd: folder,
    });
  const port = await lastingPort();
  const options = [
    `port=${port}`,
    'listen_addresses=127.0.0.1',
    'unix_socket_directories=',
    'max_connections=300',
    ...settings,
  ]
    .map((setting) => `-c ${setting}`)
    .join(' ');
  const start = () => run('pg_ctl', '-w', '-l', join(folder, 'log'), '-o', options, 'start');
  const stop = () => run('pg_ctl', '-w', '-m', 'immediate', 'stop');
  await run('initdb', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync');
  await start();
  return {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    port,
    folder,
    start,
    stop,
    readLog: () => readFileSync(join(folder, 'log'), 'utf8'),
    async destroy() {
      if (existsSync(join(folder, 'data', 'postmaster.pid'))) await stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export async function runSql(url: string, text: string) {
  // A server that stops fails the query too, and that is where the caller hears of it.
  const client = new Client(url).on('error', () => {});
  await client.connect();
  try {
    return (await client.query(text)).rows;
  } finally {
    await client.end();
  }
}

/** Makes an empty database on the server, and gives its URL. */
export async function createDatabase(serverUrl: string) {
  const name = `test_${crypto.randomUUID().replaceAll('-', '')}`;
  await runSql(serverUrl, `create database ${name}`);
  return { name, url: new URL(`/${name}`, serverUrl).href };
}
