import { expect, onTestFinished } from 'vitest';
import { type EngineName, emptyDatabase, temporaryFolder } from '../databases.js';
import { CLI, type Environment, launch } from './child.js';

export { CLI };

/** Starts a program that is killed when the test ends. */
export function start(...args: Parameters<typeof launch>) {
  const started = launch(...args);
  onTestFinished(async () => {
    await started.end();
  });
  return started;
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
export async function serve(env: Environment, main = CLI) {
  const server = start(process.execPath, [main, 'serve'], env);
  await expect
    .poll(() => server.output.stdout + server.output.stderr)
    .toMatch(/listening on \S+\n|^stillhere: /);
  const url = /listening on (\S+)/.exec(server.output.stdout)?.[1];
  if (!url) throw new Error(server.output.stderr);
  return { ...server, url };
}
