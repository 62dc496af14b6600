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
    file: 'src/detection/sweep/claim.ts',
    find: 'agent.lastSeen === anchors.get(agent.key)?.lastSeen && deadline.waitMs <= 0',
    replace: 'true',
    breaks: 'no false page',
  },
  'no-gaps': {
    file: 'src/time/stretches.ts',
    find: 'const stretches: Stretch[] = [];',
    replace: 'const stretches: Stretch[] = []; gaps = [];',
    breaks: 'no false page',
  },
  'end-before-opening': {
    file: 'src/delivery/messages/batches.ts',
    find: '.where((eb) => eb.not(awaitsEarlierNews))',
    replace: '',
    breaks: 'rule 7',
  },
  'no-allowance': {
    file: 'src/detection/liveness.ts',
    find: 'Math.min(timeoutMs, MAX_ALLOWANCE_MS)',
    replace: '0',
    breaks: 'no false page',
  },
  'no-margin-at-a-step-back': {
    file: 'src/time/stretches.ts',
    find: 'if (endedAt < startedAt) {',
    replace: 'if (false) {',
    breaks: 'no false page',
  },
  'no-scan-for-returns': {
    file: 'src/detection/sweep/sweeper.ts',
    find: 'this.noteReturns(agentKeys);',
    replace: '',
    breaks: 'rule 7',
  },
  'late-check': {
    file: 'src/detection/sweep/due-agents.ts',
    find: 'watched.steady + nextMs',
    replace: 'watched.steady + 3 * nextMs',
    breaks: 'rule 1',
  },
  'no-lease': {
    file: 'src/delivery/queue.ts',
    find: 'steady + LEASE_MS',
    replace: 'steady',
    breaks: 'one page',
  },
  'endless-lease': {
    file: 'src/delivery/queue.ts',
    find: 'steady + LEASE_MS',
    replace: 'steady + 100 * LEASE_MS',
    breaks: 'rule 1',
  },
  'no-batching': {
    file: 'src/delivery/messages/batches.ts',
    find: '.limit(MAX_EPISODES)',
    replace: '.limit(1)',
    breaks: 'rule 4',
  },
  'no-grouping': {
    file: 'src/paging/incidents/placement.ts',
    find: 'incident.joinUntil !== ALONE &&',
    replace: 'false &&',
    breaks: 'rule 4',
  },
  'early-resolve': {
    file: 'src/paging/threads/drafting.ts',
    find: 'thread.back === thread.down',
    replace: 'thread.back > 0',
    breaks: 'rule 7',
  },
  'no-stable-period': {
    file: 'src/paging/flapping.ts',
    find: 'steady + (stableMs ?? 0)',
    replace: 'steady',
    breaks: 'rule 7',
  },
  'no-breaker': {
    file: 'src/automation/executor.ts',
    find: 'left-- <= 0',
    replace: 'false',
    breaks: 'governed rules',
  },
  'no-kill-switch': {
    file: 'src/automation/rule-store.ts',
    find: 'project, !enabled)',
    replace: 'project, false)',
    breaks: 'governed rules',
  },
  'endless-holds': {
    file: 'src/paging/holds/recheck.ts',
    find: 'if (due.length > 0)',
    replace: 'if (false)',
    breaks: 'rule 1',
  },
  'no-fresh-window': {
    file: 'src/paging/holds/by-silence.ts',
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
    for (const path of ['package.json', 'src', 'test/simulation', 'test/helpers'])
      cpSync(join(ROOT, path), join(copy, path), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'), 'junction');
    writeFileSync(join(copy, mutant.file), mutatedSource(mutant));
    return (await import(pathToFileURL(join(copy, 'test/simulation/run.ts')).href)).simulate;
  } finally {
    rmSync(copy, { recursive: true });
  }
}
