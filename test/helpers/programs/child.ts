import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));

export type Environment = Record<string, string | undefined>;

/** Starts a program with only the given environment, and gathers what it prints. */
export function launch(program: string, args: string[], env: Environment = {}, options = {}) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, ...options });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  const exited = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  const end = (signal: NodeJS.Signals = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  /** Resolves once it has printed the text, and throws if it ends first. */
  const printed = (text: string) =>
    new Promise<void>((resolve, reject) => {
      const streams = [child.stdout, child.stderr];
      const check = () => {
        if (!output.stdout.includes(text) && !output.stderr.includes(text)) return;
        for (const stream of streams) stream.off('data', check);
        resolve();
      };
      for (const stream of streams) stream.on('data', check);
      check();
      exited.then(() => reject(new Error(`${program} ended early: ${output.stderr}`)), reject);
    });
  return { child, output, exited, end, printed };
}
