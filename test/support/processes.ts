import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { type EngineName, emptyDatabase, temporaryFolder } from './databases.js';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

type Environment = Record<string, string | undefined>;

/** Starts a program with only the given environment. It is killed when the test ends. */
export function start(program: string, args: string[], env: Environment = {}, options = {}) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, ...options });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  const exited = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });
  return { child, output, exited };
}

/** Runs the built command line to its end. */
export function cli(env: Environment, ...args: string[]) {
  return start(process.execPath, [CLI, ...args], env).exited;
}

/** The settings of a new installation. */
export async function installation(engine: EngineName, settings: Environment = {}): Promise<Environment> {
  return {
    STILLHERE_DATA_DIR: `${temporaryFolder()}/data`,
    STILLHERE_PORT: '0',
    STILLHERE_DATABASE_URL: engine === 'postgres' ? await emptyDatabase(engine) : undefined,
    ...settings,
  };
}

/** Starts the built server, and waits until it listens. */
export async function serve(env: Environment) {
  const server = start(process.execPath, [CLI, 'serve'], env);
  await expect
    .poll(() => server.output.stdout + server.output.stderr)
    .toMatch(/listening on \S+\n|^stillhere: /);
  const url = /listening on (\S+)/.exec(server.output.stdout)?.[1];
  if (!url) throw new Error(server.output.stderr);
  return { ...server, url };
}
