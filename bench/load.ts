import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const SCRIPT = fileURLToPath(new URL('paths.lua', import.meta.url));

export interface LoadOptions {
  seconds: number;
  connections?: number;
  /** A new connection for each request, as curl makes. */
  reconnect?: boolean;
  /** Each connection's pause between requests. */
  pauseMs?: number;
  mayBeRefused?: boolean;
}

export interface Load {
  answered: number;
  perSecond: number;
  p99Ms: number;
  maxMs: number;
}

export function shuffled<Item>(items: Item[]): Item[] {
  return items
    .map((item) => ({ item, at: Math.random() }))
    .toSorted((a, b) => a.at - b.at)
    .map(({ item }) => item);
}

/** Has wrk request the paths in turn, and throws unless every answer is a success. */
export async function drive(url: string, paths: string[], options: LoadOptions): Promise<Load> {
  if (!/^(127(\.\d+){3}|localhost|\[::1\])$/.test(new URL(url).hostname))
    throw new Error('Load goes to loopback only.');
  const { seconds, connections = 256, reconnect = false, pauseMs = 0 } = options;
  const folder = mkdtempSync(join(tmpdir(), 'stillhere-load-'));
  try {
    writeFileSync(join(folder, 'paths'), paths.join('\n'));
    const flags = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '30s', '-s', SCRIPT];
    const { stdout } = await promisify(execFile)('wrk', [
      ...flags,
      url,
      '--',
      join(folder, 'paths'),
      String(reconnect),
      String(pauseMs),
    ]);
    const result: Load & { failed: number } = JSON.parse(stdout.slice(stdout.indexOf('{')));
    if (result.failed > 0 && !options.mayBeRefused)
      throw new Error(`${result.failed} requests failed or were refused.`);
    return result;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Goes on through the paths where an earlier run stopped, so that each run reaches other agents. */
export function rotate(paths: string[], { answered }: Load): string[] {
  const at = answered % paths.length;
  return paths.slice(at).concat(paths.slice(0, at));
}
