import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Violation } from './context.js';
import type { Simulate } from './run.js';

export interface Mutant {
  file: string;
  /** Must occur exactly once in the file. */
  find: string;
  replace: string;
  /** The rule that the model must find broken. */
  breaks: Violation['rule'];
}

/** Each takes one safeguard out of the product. */
export const MUTANTS: Record<string, Mutant> = {
  'no-recheck': {
    file: 'src/detection/claim.ts',
    find: 'agent.lastSeen === anchors.get(agent.key)?.lastSeen && deadline.waitMs <= 0',
    replace: 'true',
    breaks: 'no false page',
  },
  'no-gaps': {
    file: 'src/detection/silence.ts',
    find: 'const stretches: Stretch[] = [];',
    replace: 'const stretches: Stretch[] = []; gaps = [];',
    breaks: 'no false page',
  },
  'end-before-opening': {
    file: 'src/notifications/messages/batches.ts',
    find: '.where((eb) => eb.not(awaitsEarlierNews))',
    replace: '',
    breaks: 'closes what it opens',
  },
  'no-allowance': {
    file: 'src/detection/silence.ts',
    find: 'Math.min(timeoutMs, MAX_ALLOWANCE_MS)',
    replace: '0',
    breaks: 'no false page',
  },
  'no-margin-at-a-step-back': {
    file: 'src/detection/silence.ts',
    find: 'if (endedAt < startedAt) {',
    replace: 'if (false) {',
    breaks: 'no false page',
  },
  'no-scan-for-returns': {
    file: 'src/detection/sweeper.ts',
    find: 'for (const key of agentKeys) this.#returned.add(key);',
    replace: '',
    breaks: 'closes what it opens',
  },
  'late-review': {
    file: 'src/detection/review.ts',
    find: 'timeline.steady + nextMs',
    replace: 'timeline.steady + 3 * nextMs',
    breaks: 'no missed page',
  },
  'no-lease': {
    file: 'src/notifications/queue.ts',
    find: 'steady + LEASE_MS',
    replace: 'steady',
    breaks: 'one page',
  },
  'endless-lease': {
    file: 'src/notifications/queue.ts',
    find: 'steady + LEASE_MS',
    replace: 'steady + 100 * LEASE_MS',
    breaks: 'no missed page',
  },
  'no-batching': {
    file: 'src/notifications/messages/batches.ts',
    find: '.limit(MAX_EPISODES)',
    replace: '.limit(1)',
    breaks: 'one message',
  },
  'no-grouping': {
    file: 'src/notifications/incidents/placement.ts',
    find: 'incident.joinUntil !== ALONE &&',
    replace: 'false &&',
    breaks: 'one message',
  },
  'early-resolve': {
    file: 'src/notifications/messages/threads.ts',
    find: 'thread.back === thread.down',
    replace: 'thread.back > 0',
    breaks: 'closes what it opens',
  },
  'no-stable-period': {
    file: 'src/notifications/flapping.ts',
    find: 'steady + (stableMs ?? 0)',
    replace: 'steady',
    breaks: 'closes what it opens',
  },
  'no-breaker': {
    file: 'src/automation/executor.ts',
    find: 'left-- <= 0',
    replace: 'false',
    breaks: 'governed rules',
  },
  'no-kill-switch': {
    file: 'src/automation/rule-store.ts',
    find: 'enabled ? null : tx.engine.now()',
    replace: 'null',
    breaks: 'governed rules',
  },
  'endless-holds': {
    file: 'src/detection/release.ts',
    find: 'due.length === 0 ?',
    replace: 'true ?',
    breaks: 'no missed page',
  },
  'no-fresh-window': {
    file: 'src/detection/holds.ts',
    find: 'return leftMs + coveredMs;',
    replace: 'return 0;',
    breaks: 'no false page',
  },
};

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export function mutatedSource({ file, find, replace }: Mutant) {
  const parts = readFileSync(join(ROOT, file), 'utf8').split(find);
  if (parts.length !== 2) throw new Error(`${file} must contain this once, for a mutant to replace: ${find}`);
  return parts.join(replace);
}

/** Loads the simulation over a copy of the source that has the mutation. */
export async function loadMutant(mutant: Mutant): Promise<Simulate> {
  const copy = mkdtempSync(join(tmpdir(), 'stillhere-mutant-'));
  try {
    for (const path of ['package.json', 'src', 'test/simulation', 'test/support'])
      cpSync(join(ROOT, path), join(copy, path), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'), 'junction');
    writeFileSync(join(copy, mutant.file), mutatedSource(mutant));
    return (await import(pathToFileURL(join(copy, 'test/simulation/run.ts')).href)).simulate;
  } finally {
    rmSync(copy, { recursive: true });
  }
}
