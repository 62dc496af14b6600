import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const BASELINE = fileURLToPath(new URL('baselines/server.ts', import.meta.url));
const TICK_MS = 1000 / Number(execFileSync('getconf', ['CLK_TCK']));

export interface Listener {
  url: string;
  pid: number;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

const running = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** Starts Node, and waits until it prints where it listens. */
export async function listener(
  args: string[],
  env: Record<string, string | undefined> = {},
): Promise<Listener> {
  const child = spawn(process.execPath, args, {
    env: { PATH: process.env.PATH, NODE_OPTIONS: process.env.BENCH_NODE_OPTIONS, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  running.add(child);
  const exited = once(child, 'exit').then(() => running.delete(child));
  for await (const line of createInterface(child.stdout)) {
    const url = /listening on (\S+)/.exec(line)?.[1];
    if (!url) continue;
    child.stdout.resume();
    const stop = async (signal?: NodeJS.Signals): Promise<void> => {
      child.kill(signal);
      await exited;
    };
    return { url, pid: child.pid ?? 0, stop };
  }
  throw new Error('The server ended before it listened.');
}

export function startBaseline(databaseUrl?: string): Promise<Listener> {
  return listener(['--import', 'tsx', BASELINE, ...(databaseUrl ? [databaseUrl] : [])]);
}

function statOf(pid: number | string): string[] {
  return readFileSync(`/proc/${pid}/stat`, 'utf8')
    .replace(/^.*\) /s, '')
    .split(' ');
}

/** The CPU time that a process and its children have used. It reads /proc, so it needs Linux. */
export function cpuMs(pid: number): number {
  const ticks = (stat: string[]): number => stat.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
  let total = 0;
  for (const name of readdirSync('/proc').filter((each) => /^\d+$/.test(each))) {
    try {
      const stat = statOf(name);
      if (Number(name) === pid || Number(stat[1]) === pid) total += ticks(stat);
    } catch {
      // It ended meanwhile.
    }
  }
  return total * TICK_MS;
}

export function residentMib(pid: number, when: 'now' | 'at its peak' = 'now'): number {
  const field = when === 'now' ? /VmRSS:\s+(\d+)/ : /VmHWM:\s+(\d+)/;
  return Number(field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}
